"""The explorer's controls and its server, which needs the `explore` extra."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from markupsafe import Markup
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from crlkit.core.errors import CrlkitError
from crlkit.core.variables import Variable
from crlkit.report.explorer import Explorer, Subject

LOOPBACK = "127.0.0.1"
OVERSHOOT = 0.2
"""How far a slider goes past each end of the training range, as a share of that range."""
HINT = "Move a slider to set its variable; its effects follow. Untick “set” to release it."
Updates = dict[Any, Any]


@dataclass
class Session:
    """One browser tab."""

    subject: Subject | None = None
    do: dict[str, Any] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    """What the controls show, in stored form."""
    html: Markup = field(default_factory=Markup)


class Page:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer, self.variables = explorer, {v.name: v for v in explorer.run.variables}
        count = len(explorer.held_out or ())
        self.controls: dict[str, Any] = {}
        self.boxes: dict[str, gr.Checkbox] = {}
        with gr.Blocks(title="crlkit explore", analytics_enabled=False, fill_width=True) as self.blocks:
            self.session = gr.State(Session())
            gr.HTML(Markup("<h2>{}</h2>{}").format(explorer.run.folder.resolve().name, HINT))
            with gr.Row():
                with gr.Column(scale=1, min_width=400, elem_id="controls"):
                    label = f"Held-out picture (1 to {count:,})"
                    number = gr.Number(1, label=label, precision=0, visible=count > 0, elem_id="picture")
                    with gr.Row():
                        upload = gr.UploadButton("Upload a picture", size="md")
                        release = gr.Button("Release all", size="md")
                    for name, variable in self.variables.items():
                        with gr.Row(equal_height=True):
                            self.controls[name] = self._control(variable)
                            self.boxes[name] = gr.Checkbox(label="set", scale=0, min_width=80)
                with gr.Column(scale=2, min_width=400):
                    self.view = gr.HTML(Markup("<p>{}</p>").format(explorer.notice), elem_id="view")
            if count:
                self._on([self.blocks.load, number.change], self._pick, number)
            self._on([upload.upload], self._upload, upload)
            self._on([release.click], lambda session: self._show(session, {}))
            for name, control in self.controls.items():
                # Unchecked, since a value that is typed or propagated may lie past the slider's ends.
                box = self.boxes[name]
                self._on([control.input], partial(self._move, name), control, preprocess=False)
                self._on([box.input], partial(self._tick, name), box, control, preprocess=False)

    def _control(self, variable: Variable) -> Any:
        label = f"{variable.name} ({variable.unit})" if variable.unit else variable.name
        if variable.kind == "categorical":
            return gr.Dropdown(list(variable.categories), label=label, interactive=True, scale=5)
        low, high = self.explorer.run.specification.label_ranges.get(variable.name, (-1, 1))
        margin = OVERSHOOT * (high - low or abs(high) or 1)
        low, high = (0, variable.period) if variable.kind == "circular" else (low - margin, high + margin)
        digits = 2 - math.floor(math.log10(high - low))
        return gr.Slider(
            round(low, digits), round(high, digits), step=10.0**-digits, label=label, buttons=[], scale=5
        )

    def _on(self, triggers: list[Any], handler: Callable[..., Updates], *inputs: Any, **options: Any) -> None:
        def handle(session: Session, *values: Any) -> Updates:
            try:
                return handler(session, *values) or {self.view: gr.skip()}
            except CrlkitError as error:
                return {
                    self.view: str(Markup('<p class="flag" role="alert">{}</p>').format(error) + session.html)
                }

        # The queue would add its polling to every move. While one is drawn, only the last further one waits.
        outputs = [self.view, *self.controls.values(), *self.boxes.values()]
        options |= {"queue": False, "trigger_mode": "always_last", "show_progress": "hidden"}
        gr.on(triggers, handle, [self.session, *inputs], outputs, api_visibility="private", **options)

    def _pick(self, session: Session, number: int | None) -> Updates:
        if number is None:
            return {}
        if not 1 <= number <= (count := len(self.explorer.held_out or ())):
            raise CrlkitError(f"Choose a picture from 1 to {count:,}.")
        session.subject = self.explorer.pick(number - 1)
        return self._show(session, session.do)

    def _upload(self, session: Session, path: str) -> Updates:
        session.subject = self.explorer.upload(path)
        return self._show(session, session.do)

    def _move(self, name: str, session: Session, value: Any) -> Updates:
        if value is None:
            return {}
        if isinstance(control := self.controls[name], gr.Slider):
            # The browser does the same to a typed number, but without telling.
            value = min(max(self.variables[name].parse(value), control.minimum), control.maximum)
        return self._show(session, session.do | {name: value})

    def _tick(self, name: str, session: Session, ticked: bool, value: Any) -> Updates:
        if ticked:
            return self._move(name, session, value)
        return self._show(session, {other: held for other, held in session.do.items() if other != name})

    def _show(self, session: Session, do: dict[str, Any]) -> Updates:
        """Only changes are sent, and none to a set variable's slider, which may be in the user's hand."""
        if session.subject is None:
            raise CrlkitError(self.explorer.notice)
        view = self.explorer.view(session.subject, do)
        updates: Updates = {self.boxes[name]: name in do for name in do.keys() ^ session.do.keys()}
        for name, value in view.values.items():
            if name not in do and (name in session.do or value != session.values.get(name)):
                control = self.controls[name]
                if isinstance(control, gr.Slider):
                    updates[control] = round(value, -round(math.log10(control.step)))
                else:
                    updates[control] = self.variables[name].show(value)
        session.do, session.values, session.html = do, view.values, view.html
        return updates | {self.view: str(view.html)}


@contextmanager
def serving(explorer: Explorer, port: int | None = None) -> Iterator[str]:
    """Serve the page to this machine alone, and give its address. Uploads are deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="crlkit-explore-") as uploads:
        # Gradio serves the files of this folder, and of any that the second variable names.
        os.environ.update(GRADIO_TEMP_DIR=uploads, GRADIO_ALLOWED_PATHS="")
        blocks = Page(explorer).blocks
        # Checking the host's name keeps out a web site that points its own name at this machine.
        hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
        try:
            _, address, _ = blocks.launch(
                server_name=LOOPBACK,
                server_port=port,
                share=False,
                prevent_thread_lock=True,
                quiet=True,
                ssr_mode=False,
                mcp_server=False,
                enable_monitoring=False,
                run_history=False,
                footer_links=[],
                max_file_size="50mb",
                app_kwargs={"middleware": [hosts]},
                theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
                css_paths=Path(__file__).with_name("templates") / "explorer.css",
            )
        except OSError:
            raise CrlkitError("The port is in use or not allowed. Choose another --port.") from None
        try:
            yield address
        finally:
            blocks.close(verbose=False)
