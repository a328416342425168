"""Users' text in Markdown and LaTeX, where it must stay text."""

import re

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def markdown_text(text: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#!~$]", r"\\\g<0>", " ".join(str(text).split()))


def latex_text(text: object) -> str:
    return re.sub(r"[\\~^&%$#_{}]", lambda found: LATEX.get(found[0], "\\" + found[0]), " ".join(str(text).split()))
