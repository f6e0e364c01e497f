import io

import pytest
from rich.console import Console

from tito.cli import show

LINE = "    open a/very/long-path/to/a/notebook.ipynb and save it once more"


@pytest.mark.parametrize(
    "is_terminal, rows",
    [
        (False, [LINE]),
        (
            True,
            [
                "    open",
                "    a/very/long-path/to/a/notebook.ipynb",
                "    and save it once",
                "    more",
            ],
        ),
    ],
)
def test_a_terminal_gets_whole_words_under_the_indent_and_a_pipe_gets_one_line(is_terminal, rows):
    file = io.StringIO()
    console = Console(file=file, force_terminal=is_terminal, width=22, soft_wrap=True)
    show.say(f"first\n\n{LINE}", console=console)
    assert file.getvalue().splitlines() == ["first", "", *rows]
