"""A real kernel, driven cell by cell as a notebook's front end would."""

from contextlib import contextmanager

from jupyter_client.manager import start_new_kernel


class Front:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client
        self.outputs, self._displays = {}, {}
        self.client_kind, self.ids = "no ids", {}

    def run(self, source, interrupt_on=None):
        """Returns the error, if any. `outputs[source]` is then what a saved notebook would hold."""
        content = {"code": source, "silent": False, "store_history": True, "stop_on_error": False}
        cell_id = self.ids.setdefault(source, f"cell {len(self.ids)}")
        forms = {"no ids": {}, "JupyterLab": {"cellId": cell_id}, "Colab": {"colab": {"cell_id": cell_id}}}
        request = self.client.session.msg("execute_request", content, metadata=forms[self.client_kind])
        self.client.shell_channel.send(request)
        error = None
        outputs = self.outputs[source] = []
        while True:
            message = self.client.get_iopub_msg(timeout=300)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if kind == "status" and content["execution_state"] == "idle":
                return error
            if kind == "error":
                error = f"{content['ename']}: {content['evalue']}"
            elif kind == "update_display_data":
                self._displays[content["transient"]["display_id"]].update(content)
            elif kind in ("display_data", "stream"):
                outputs.append(content)
                self._displays[content.get("transient", {}).get("display_id")] = content
                if interrupt_on and interrupt_on in content.get("text", ""):
                    self.manager.interrupt_kernel()

    def run_all(self, cells):
        assert [error for cell in cells if (error := self.run(cell))] == []


@contextmanager
def kernel(folder):
    manager, client = start_new_kernel(startup_timeout=300, cwd=folder)
    try:
        yield Front(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
