"""Build the site from docs/ itself, with mathematics as MathML so that it needs no scripts."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert

MATH = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_config(config):
    config.docs_dir = str(Path(config.config_file_path).parent)


def on_page_content(content, **_):
    def mathml(match):
        tag, latex = match.groups()
        math = convert(html.unescape(latex), display="block" if tag == "div" else "inline")
        return f'<{tag} class="arithmatex">{math}</{tag}>'

    return MATH.sub(mathml, content)
