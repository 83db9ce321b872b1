"""A MkDocs hook that runs a page's Python examples, and puts what each prints and draws below it."""

import base64
import io
import re
import shutil
import tempfile
from contextlib import chdir, redirect_stdout

from matplotlib import pyplot

from pyjags_lite.course.lecture import drawing
from pyjags_lite.resources import MODELS

EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def _image(number: int) -> str:
    png = io.BytesIO()
    pyplot.figure(number).savefig(png, format="png", dpi=90)
    pyplot.close(number)
    encoded = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="The plot from this example" src="data:image/png;base64,{encoded}">'


def with_output(markdown: str, namespace: dict) -> str:
    """The examples run in order, in a scratch folder that holds a copy of models/."""

    def run(example: re.Match) -> str:
        with redirect_stdout(io.StringIO()) as printed:
            exec(example[1], namespace)
        text = [f"```text\n{printed.getvalue()}```"] if printed.getvalue() else []
        return "\n\n".join([example[0], *text, *map(_image, pyplot.get_fignums())])

    with tempfile.TemporaryDirectory() as folder, chdir(folder), drawing():
        shutil.copytree(MODELS, "models")
        return EXAMPLE.sub(run, markdown)


def on_page_markdown(markdown, page, config, files):
    return with_output(markdown, {}) if page.file.src_uri in config.extra["show_output"] else markdown
