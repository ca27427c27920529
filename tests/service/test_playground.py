"""Both pages in headless Chromium, against a real server."""

import base64
import json
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.load import serving
from regard.export import export_bundle

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)> it's"
SEND_FILE = """([kind, encoded]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.fromBase64(encoded)], `${kind}.png`));
    const event = kind === "paste"
        ? new ClipboardEvent(kind, { clipboardData: data, bubbles: true })
        : new DragEvent(kind, { dataTransfer: data, bubbles: true });
    document.body.dispatchEvent(event);
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """It fails on a script error, a breach of the security policy, or a call to another host."""
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda call: "//127.0.0.1:" in call.url or problems.append(call.url))
    yield page
    page.close()
    assert not problems


def test_the_documentation_page_calls_a_route_and_no_other_host(page, server):
    page.goto(f"{server.url}/docs")
    operation = page.locator("#operations-texts-translate")
    operation.click()
    operation.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{server.url}/translate") as answer:
        operation.get_by_role("button", name="Execute").click()
    assert "translatedText" in answer.value.json()


def pick(page, data, name="cat.png"):
    page.locator("#drop").wait_for()
    page.set_input_files("#file", {"name": name, "mimeType": "image/png", "buffer": data})


def test_pictures_by_keyboard(page, server, client, photo):
    assert "default-src 'none'" in page.goto(server.url).headers["content-security-policy"]
    pick(page, photo())
    for name in ("vit", "swin"):
        card = page.get_by_role("article", name=name)
        expected = client.post(f"/classify?model={name}", content=photo()).json()
        expect(card.get_by_role("button")).to_contain_text([each["label"] for each in expected])
        expect(card.locator(".overlay")).to_have_js_property("naturalWidth", 60)

    card.get_by_role("button").nth(2).press("Enter")
    expect(card.locator(".caption")).to_contain_text(expected[2]["label"])
    expect(card.locator("pre")).to_contain_text(f"method=class&label={expected[2]['index']}")
    card.get_by_role("radio", name="Class").press("ArrowRight")
    expect(card.get_by_label("Head").locator("option")).to_have_count(5)
    card.get_by_role("slider").press("Home")
    expect(card.get_by_label("Head").locator("option")).to_have_count(3)
    card.get_by_label("Head").select_option("1")
    expect(card.locator(".caption")).to_contain_text("layer 0, from head 1")


@pytest.mark.parametrize("kind", ["paste", "drop"])
def test_a_picture_may_be_pasted_or_dropped(kind, page, server, photo):
    page.goto(server.url)
    page.locator("#drop").wait_for()
    page.evaluate(SEND_FILE, [kind, base64.b64encode(photo()).decode()])
    expect(page.locator("#drop")).to_contain_text(f"{kind}.png")
    expect(page.locator(".overlay").first).to_be_visible()


def test_errors_are_shown_in_words(page, server):
    page.goto(server.url)
    pick(page, b"hello")
    expect(page.get_by_role("alert").first).to_contain_text("not a picture")
    page.get_by_role("link", name="Text").click()
    page.get_by_role("textbox").fill("La casa es muy pequeña y vivimos en ella.")
    expect(page.get_by_role("alert")).to_contain_text("Spanish")


def test_text_on_a_phone(page, server, client):
    text = f"Good 🎉 morning to you.\nThe {MARKUP} train."
    answer = client.post("/attention/text", json={"q": text, "target": "de"}).json()
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{server.url}/#text")
    page.get_by_role("textbox").fill(text)
    expect(page.locator("#heat")).to_be_visible()
    assert page.locator("#source").text_content() == text
    assert page.locator("#target").text_content() == answer["translatedText"]
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    first, second = answer["sentences"]
    page.locator("#target .word").first.press("ArrowRight")
    counterpart = first["source"][first["alignment"][1][0]]["text"]
    expect(page.locator("#source .lit")).to_have_text([counterpart])
    page.locator("#source .word").last.hover()
    expect(page.locator("#heat thead th")).to_have_text([word["text"] for word in second["source"]])
    expect(page.locator("#heat tbody tr")).to_have_count(len(second["target"]))
    page.get_by_label("Attention").select_option("encoder")
    expect(page.locator("#heat tbody th")).to_have_text([word["text"] for word in second["source"]])


def test_a_key_is_asked_for_and_the_curl_commands_run(page, checkpoints, command, photo, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(f"{MARKUP} {n}" for n in range(10)))
    export_bundle(checkpoints / "vit", tmp_path / "vit", labels=tmp_path / "labels.txt")
    (tmp_path / "it's $HOME.png").write_bytes(photo())
    with serving([*command, "serve", tmp_path / "vit", "--api-key", "sécret"]) as server:
        page.goto(server.url)
        pick(page, photo(), "it's $HOME.png")
        for reason, key in (("needs a key", "guess"), ("key is wrong", "sécret")):
            page.get_by_label(re.compile(reason)).fill(key)
            page.keyboard.press("Enter")
        expect(page.locator(".classes button").first).to_contain_text(MARKUP)
        expect(page.get_by_role("link", name="Text")).to_be_hidden()
        commands = page.locator("article pre").text_content()
        assert "sécret" not in commands
        if not shutil.which("curl"):
            pytest.skip("curl is not installed")
        environment = os.environ | {"REGARD_API_KEY": "sécret"}
        printed = subprocess.check_output(["sh", "-c", commands], cwd=tmp_path, env=environment)
    assert json.loads(printed)[0]["label"].startswith(MARKUP)
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_a_regressions_value_is_no_percentage(page, checkpoints, command, photo, tmp_path):
    export_bundle(checkpoints / "vit", tmp_path / "ages", precisions=[], regression=True)
    with serving([*command, "serve", tmp_path / "ages"]) as server:
        page.goto(server.url)
        pick(page, photo())
        shown = page.locator(".classes button span").nth(1)
        expect(shown).to_have_text(re.compile(r"^-?\d+\.\d+$"))
