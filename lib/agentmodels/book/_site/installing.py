"""The manual's install lines, as a reader of the site needs them."""

import re

from agentmodels.book._site.downloads import wheel_name
from agentmodels.book._site.repository import Repository

_IN_A_CHECKOUT = re.compile(r'pip install "\.(\[[\w,]+\])?"(  # in a checkout)?')


def with_install_lines(text: str, home: Repository | None) -> str:
    """Only a browser knows the site's address, so download.js puts that before the wheel's name."""
    source = f"agentmodels\\1 @ git+{home.url}@{home.branch}" if home else f"./{wheel_name()}\\1"
    return _IN_A_CHECKOUT.sub(f'pip install "{source}"', text)
