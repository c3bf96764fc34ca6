"""A device that computes on the CPU and refuses what a GPU would: mixed devices, `.numpy()` and float64.

PyTorch cannot forget a device once it has one, so `pytest --pretend-device` is a run of its own.
"""

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
aten = torch.ops.aten
# A GPU takes these ops' indices from the CPU, and these others move data between the two.
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
MOVING = {aten.copy_, aten._to_copy, aten._has_compatible_shallow_copy_type}
FACTORIES = (
    "empty.memory_format",
    "empty_strided",
    "arange",
    "arange.start",
    "arange.start_step",
    "eye",
    "eye.m",
)
_registered = []


class Pretended(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        if real.dtype == torch.float64:
            raise TypeError("The pretend device has no float64, as Apple's GPUs have none.")
        layout = {"strides": real.stride(), "storage_offset": real.storage_offset(), "dtype": real.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, real.shape, device=f"{NAME}:0", **layout)
        tensor.real_tensor = real
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        _require_one_device(op, args, kwargs)
        result = op(*map(_real, args), **{name: _real(value) for name, value in kwargs.items()})
        leaving = torch.device(kwargs.get("device") or NAME).type != NAME
        if leaving or (op.overloadpacket is aten.copy_ and not isinstance(args[0], cls)):
            return result
        result = (
            cls(result)
            if isinstance(result, torch.Tensor)
            else pytree.tree_map_only(torch.Tensor, cls, result)
        )
        aliases = op.is_view or op._schema.is_mutable
        return return_and_correct_aliasing(op, args, kwargs, result) if aliases else result

    def __tensor_flatten__(self):
        return ["real_tensor"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Pretended(parts["real_tensor"])

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    def __repr__(self):
        return f"Pretended({self.real_tensor})"

    def data_ptr(self):
        return self.real_tensor.data_ptr()

    def tolist(self):
        return self.real_tensor.tolist()


def _real(value):
    if isinstance(value, list | tuple):
        return [_real(part) for part in value]
    if isinstance(value, torch.device) and value.type == NAME:
        return torch.device("cpu")
    return value.real_tensor if isinstance(value, Pretended) else value


def _require_one_device(op, args, kwargs):
    if op.overloadpacket in MOVING:
        return
    operands = [args[0], *args[2:]] if op.overloadpacket in INDEXING else [*args, *kwargs.values()]
    for operand in operands:
        for part in operand if isinstance(operand, list | tuple) else [operand]:
            # A single number may stay on the CPU.
            if (
                isinstance(part, torch.Tensor)
                and not isinstance(part, Pretended)
                and part.ndim
                and part.numel()
            ):
                raise RuntimeError(f"{op} was given tensors on the CPU and on the pretend device.")


def _made_on_the_cpu(name):
    packet, _, overload = name.partition(".")
    op = getattr(getattr(aten, packet), overload or "default")
    return lambda *args, **options: Pretended(op(*args, **options | {"device": "cpu"}))


def _copy(source, target, non_blocking=False):
    _real(target).copy_(_real(source))
    return target


def _lstm_cell(from_input, from_state, cell, input_bias=None, state_bias=None):
    """PyTorch asks any device but the CPU for this one kernel."""
    gates = from_input + from_state + (0 if input_bias is None else input_bias + state_bias)
    enter, keep, new, leave = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * cell.tanh(), cell, gates


def install():
    """From now on it is the fastest device that the library knows of."""
    from agentmodels import _devices

    _setup_privateuseone_for_python_backend(NAME)
    _registered.append(library := torch.library.Library("aten", "IMPL"))
    for name in FACTORIES:
        library.impl(name, _made_on_the_cpu(name), "PrivateUse1")
    library.impl("_copy_from", _copy, "PrivateUse1")
    library.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
    _devices.available_devices = lambda: [f"{NAME}:0", "cpu"]
