import re
import textwrap

from tests.support.processes import ROOT


def examples(page, language):
    """The page's code blocks in one language."""
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.M | re.S)
    return [textwrap.dedent(block) for block in blocks]
