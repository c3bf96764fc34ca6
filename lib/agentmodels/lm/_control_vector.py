"""A steering as a control vector for llama.cpp."""

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from agentmodels._errors import AgentModelsError, require_extra
from agentmodels._files import saving
from agentmodels.lm._engine.edits import Edit


class _Checked(np.ndarray[Any, Any]):
    """gguf writes a tensor with `tofile`. NumPy's own says nothing when the last of it finds no room."""

    def tofile(self, file: Any, /, *_: Any, **__: Any) -> None:
        file.write(self.tobytes())


def save_control_vector(edits: Sequence[Edit], path: str | os.PathLike[str], model_hint: str) -> None:
    """llama.cpp adds direction.N to the output of block N, counted from 0, as our residual site is."""
    require_extra("interop", "gguf")
    import gguf

    if not (edits := [edit for edit in edits if edit.strength]):
        raise AgentModelsError("This steering changes nothing, so there is no control vector to write.")
    for edit in edits:
        for refused, cause in [
            (edit.kind != "add" or edit.unit is not None, "can only add, and not set, clamp or remove"),
            (edit.site != "residual", f"acts on the residual stream, and not on {edit.site!r}"),
            (edit.positions != "all", 'acts on every token. Make the steering with positions="all"'),
            (edit.layer < 1, f"has layers from 1 up, counted from the first, and no layer {edit.layer}"),
            (len(edit.values) != len(edits[0].values), "has vectors of one length"),
        ]:
            if refused:
                raise AgentModelsError(f"A control vector {cause}.")
    layers = sorted({edit.layer for edit in edits})
    with saving(path) as scratch, closing(gguf.GGUFWriter(scratch, "controlvector")) as writer:
        writer.add_string("controlvector.model_hint", model_hint)
        writer.add_int32("controlvector.layer_count", len(layers))
        for layer in layers:
            parts = [np.multiply(edit.strength, edit.values) for edit in edits if edit.layer == layer]
            writer.add_tensor(f"direction.{layer}", np.sum(parts, axis=0).astype(np.float32).view(_Checked))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
