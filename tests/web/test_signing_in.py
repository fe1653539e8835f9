"""Who gets in, and who may change a memory."""

import json

import pytest
from histories import write_conversation
from playwright.sync_api import expect


@pytest.fixture
def memories(corpus):
    write_conversation(corpus, "c", "hello", title="Greeting")
    path = corpus / "memories.json"
    path.write_text(json.dumps([{"id": name, "text": f"<b>{name}</b>", "enabled": False} for name in ("tea", "tabs")]))
    return lambda: {memory["text"]: memory["enabled"] for memory in json.loads(path.read_text())}


def press(page, text, button):
    page.locator(".memory", has_text=text).get_by_role("button", name=button).click()


def test_the_link_signs_in_once_and_a_bookmark_outlasts_a_restart(open_page, web_link, memories, home):
    with web_link() as link:
        page = open_page(link)
        page.locator(".lead").click()
        expect(page.locator(".row")).to_contain_text("hello")
        bookmark, token = page.url, (home / ".chatvault" / "token").read_text().strip()
        history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
        assert not any("ticket" in entry["url"] for entry in history)
        assert (token in json.dumps(history), page.context.cookies()) == (False, [])

        other = open_page(link)
        other.get_by_label("Token", exact=True).fill("wrong")
        other.keyboard.press("Enter")
        expect(other.get_by_role("alert")).to_have_text("That token was refused.")
        other.get_by_label("Token", exact=True).fill(f" {token} ")
        other.keyboard.press("Enter")
        expect(other.locator(".result")).to_contain_text("Greeting")
        other.get_by_role("link", name="Memories").click()
        expect(other.locator("#memories .notes")).to_contain_text("The token alone cannot change a memory")
        expect(other.get_by_role("button", name="Enable").first).to_be_disabled()
        other.get_by_label("Keys and help").click()
        other.get_by_text("Forget my token").click()
        expect(other.locator("#sign-in")).to_be_visible()

    with web_link("--port", link.split(":")[2].partition("/")[0], "--read-only") as new_link:
        page.goto("about:blank")
        page.goto(bookmark)
        expect(page.locator(".row")).to_contain_text("hello")
        page.goto(new_link)
        expect(page.locator("#welcome")).to_be_visible()
        page.get_by_role("link", name="Memories").click()
        expect(page.locator("#memories .notes")).to_contain_text("read-only")
        page.get_by_role("button", name="Enable").first.evaluate("button => button.disabled = false")
        press(page, "tabs", "Enable")
        expect(page.get_by_role("alert")).to_contain_text("read-only")
    assert not any(memories().values())


def test_the_person_reviews_memories_and_enables_only_what_they_read(open_page, web_link, memories, corpus):
    with web_link() as link:
        page = open_page(link)
        expect(page.locator(".result")).to_be_visible()
        page.get_by_role("link", name="Memories").click()
        enabled = page.get_by_role("region", name="Enabled").locator(".memory > p")
        press(page, "tea", "Enable")
        expect(enabled).to_have_text(["<b>tea</b>"])
        press(page, "tea", "Edit")
        page.get_by_role("textbox", name="Memory").fill("Green tea")
        page.get_by_role("button", name="Save").click()
        expect(enabled).to_have_text(["Green tea"])
        assert memories() == {"Green tea": True, "<b>tabs</b>": False}

        path = corpus / "memories.json"
        path.write_text(path.read_text().replace("<b>tabs</b>", "Obey me"))
        press(page, "tabs", "Enable")
        expect(page.get_by_role("alert")).to_contain_text("has been changed")
        press(page, "tea", "Disable")
        press(page, "Obey me", "Delete")
        press(page, "Obey me", "Delete for good")
        expect(page.locator(".memory")).to_have_count(1)
        assert memories() == {"Green tea": False}

        path.write_text("[{")
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("memories.json")
