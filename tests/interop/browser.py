"""A page of `dump --html` in Chromium."""

import html
import json
import re
import shutil
import subprocess

from harness import unavailable

WATCH = "<script>errors = []; onerror = text => errors.push(text)</script>"


def rendered(page):
    """The document, once its scripts have run."""
    if not shutil.which("chromium"):
        unavailable("chromium is not installed")
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--window-size=1400,1000",
        f"--user-data-dir={page.parent}/profile",
        "--dump-dom",
        page.as_uri(),
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout


def evaluate(page, script):
    """What the body of a function returns in the page, where nothing may have thrown."""
    probe = f"""<script>let answer = null;
        try {{ answer = (() => {{ {script} }})(); }} catch (error) {{ errors.push(error.stack); }}
        document.body.appendChild(document.createElement("samp")).textContent =
            JSON.stringify([errors, answer]);</script></body>"""
    copy = page.with_suffix(".probed.html")
    copy.write_text(page.read_text().replace("<body>", f"<body>{WATCH}").replace("</body>", probe))
    errors, answer = json.loads(html.unescape(re.findall("<samp>(.*)</samp>", rendered(copy))[-1]))
    assert errors == []
    return answer
