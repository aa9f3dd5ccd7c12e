import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
import tomlkit
from playwright.sync_api import expect
from web_bench import BAD, GOOD, write_settings

import boxwright as bw
from boxwright.records.selection import Selection
from boxwright.station.checking import check_station
from boxwright.station.words import ENGLISH_FILE, Words
from boxwright.web.page_files import page_files
from boxwright.web.service import serving_review

ENGLISH = Words.english().by_key
TOP = 'version = 1\nlanguage = "de"\n'
SCRIPTS = {name: text.decode() for name, text in page_files().items() if name.endswith(".js")}
PAGES = {name: text.decode() for name, text in page_files().items() if name.endswith(".html")}
COMMENT_OR_TEXT = re.compile(r'//[^\n]*|/\*.*?\*/|"((?:\\.|[^"\\\n])*)"|`((?:\\.|[^`\\])*)`', re.S)
# Texts with capitals that are for programs: headers, keys, and a recipe's formats of codes.
NOT_FOR_PEOPLE = re.compile(
    r"Bearer |(Content|Boxwright)-\w+|Escape|Enter|Delete|Backspace|Data Matrix|QR Code|Code \d+"
)


def texts_in(script):
    """The strings of a script, but for the messages of errors that only a developer sees."""
    script = re.sub(r'new \w*Error\(.*|split\("`"\)|@?import .*', "", script)
    for found in COMMENT_OR_TEXT.finditer(script):
        yield re.sub(r"\$\{.*?\}", "", found[1] or found[2] or "")


def looks_like_prose(text):
    has_prose = re.search(r"(^|\s)[A-Z][a-z]+\b|(^|\s)([a-z]+ ){3}[a-z]+", text)
    return bool(has_prose) and not NOT_FOR_PEOPLE.fullmatch(text)


def test_no_script_holds_a_text_for_people():
    assert list(
        filter(looks_like_prose, texts_in('say("Hold it", `It is ${x}`, "card wide")'))
    ) == [
        "Hold it",
        "It is ",
    ]
    found = {name: [*filter(looks_like_prose, texts_in(text))] for name, text in SCRIPTS.items()}
    assert {name: texts for name, texts in found.items() if texts} == {}


@pytest.mark.parametrize("name", PAGES)
def test_no_html_holds_a_text_for_people(name):
    texts, parser = [], HTMLParser()
    shown = ("alt", "title", "placeholder", "label", "aria-label")
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, pairs: texts.extend(v for k, v in pairs if k in shown)
    parser.feed(re.sub(r"\{\{.*?\}\}|<code>.*?</code>|>Boxwright<", "><", PAGES[name]))
    assert [text for text in texts if re.search("[A-Za-z]", text)] == []


def test_every_word_that_is_asked_for_is_in_the_table():
    sections = "|".join({key.partition(".")[0] for key in ENGLISH})
    asked = set(re.findall(rf'"((?:{sections})\.\w+)"', "".join(SCRIPTS.values())))
    asked |= set(re.findall(r'word\("([^"]+)"', "".join(SCRIPTS.values())))
    asked |= set(re.findall(r"\{\{(\w+\.\w+)\}\}", "".join(PAGES.values())))
    assert len(asked) > 100
    assert asked - ENGLISH.keys() == set()


def test_every_cause_and_every_alarm_has_its_words():
    source = "".join(file.read_text("utf-8") for file in Path(bw.__file__).parent.rglob("*.py"))
    raising = r'(?:alarms\.set|\bkeep|raise_alarm)\(\s*f?"(\w+)[":]|\b(?:code|alarm) = f"(\w+):'
    codes = {first or second for first, second in re.findall(raising, source)}
    assert {"camera_lost", "worker_hung", "near_limit"} <= codes
    wanted = {f"alarms.{code}" for code in codes} | {f"causes.{cause}" for cause in bw.Cause}
    assert wanted - ENGLISH.keys() == set()


def in_brackets(word):
    if isinstance(word, dict):
        return {form: in_brackets(text) for form, text in word.items()}
    return f"«<i>{word}»"


UNTRANSLATED_ON_SCREEN = """() => {
  const texts = [document.title];
  for (const node of document.querySelectorAll("body *:not(noscript, code)")) {
    if (!node.checkVisibility() && node.tagName !== "OPTION") continue;
    for (const name of ["alt", "title", "label", "aria-label"]) {
      texts.push(node.getAttribute(name) ?? "");
    }
    texts.push([...node.childNodes].map((child) => child.data ?? " ").join(""));
  }
  return texts.map((text) => {
    while (/«[^«»]*»/.test(text)) text = text.replace(/«[^«»]*»/g, " ");
    return text;
  }).join(" ");
}"""


def test_a_translation_reaches_every_word_on_the_screen_and_stays_text(tmp_path, serve, visit):
    table = {"version": 1, "language": "ja"}  # Its dates have no Latin letters.
    for key, word in ENGLISH.items():
        section, name = key.split(".")
        table.setdefault(section, {})[name] = in_brackets(word)
    (tmp_path / "words.toml").write_text(tomlkit.dumps(table), "utf-8")
    client, seen = serve(), set()
    client.inspect(GOOD, "1")
    client.inspect(BAD, "2")
    client.station.raise_alarm("disk_filling", "1", "2", needs_reset=True)
    link = {"protocol": "modbus", "client": None, "signals": {"Result valid": False}, "changes": []}
    client.station.add_section("plc", lambda: {"links": [link], "mqtt": None})
    page = visit(client.station.url)

    def look(tap, wait_for):
        page.locator(tap).first.tap()
        expect(page.locator(wait_for).first).to_be_visible()
        seen.update(re.findall(r"\b[A-Za-z]{2,}\b", page.evaluate(UNTRANSLATED_ON_SCREEN)))
        expect(page.locator("i:not(:empty)")).to_have_count(0)
        page.keyboard.press("Escape")

    look("[href='#line']", "#pareto span")
    expect(page.locator("#verdict-word")).to_have_text("«<i>FAIL»")
    look("#recent button", "dialog img")
    look("#lot", "dialog input")
    look("#account", "dialog #sign-in")
    look("[href='#history']", "#found:has-text('50.0%')")
    look("#open-recall", "dialog.recall")
    look("[href='#plc']", ".signals")
    look("[href='#backup']", "#backup")
    look("[href='#review']", "#review-rate p")
    names = {"plates", "lids", "caps", "spot", "top", "submit", "lines"}
    notes = " ".join(client.get("/api/review/rate").json()["notes"])
    assert seen - names - set(re.findall(r"\w+", notes)) == set()


def test_a_word_that_is_left_out_stays_english_and_plurals_follow_the_language(
    tmp_path, serve, visit
):
    figures = "{passed} {failed} {errors} {yield}"
    forms = f'few = "{{count}} części {figures}", other = "{{count}} inne {figures}"'
    words = f'[history]\nfound = {{ {forms} }}\n[causes]\nunreadable_image = "nieczytelny"'
    (tmp_path / "words.toml").write_text(f'version = 1\nlanguage = "pl"\n{words}', "utf-8-sig")
    client = serve()
    for image in (GOOD, b""):
        client.inspect(image)
    page = visit(client.station.url, "history")
    expect(page.locator("#found")).to_have_text("2 części 1 0 1 50,0%")
    expect(page.locator("#records .reasons").first).to_contain_text("nieczytelny")
    expect(page.get_by_role("button", name="Search")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("lang", "pl")


def findings_on(folder, text):
    (folder / "words.toml").write_text(text, "utf-8")
    settings = folder / "station.toml"
    settings.write_text('version = 1\noutput = "o"\n[[jobs]]\nnumber = 1\nrecipe = "r.toml"')
    found = check_station(bw.Station(settings))
    return [(each.level, each.message) for each in found if each.subject == "words"]


@pytest.mark.parametrize(
    ("text", "level", "message"),
    [
        (TOP + '[history]\nserach = "Suchen"', "warning", "Did you mean history.search?"),
        (TOP + 'search = "Suchen"', "warning", "search is not one of the page's words"),
        (TOP + '[line]\ncamera = "Kamera {Name}"', "warning", "has {Name}"),
        (TOP + '[line]\ncamera = "Kamera"', "warning", "lacks {name}"),
        (TOP + '[line]\ntab = ""', "warning", "is empty"),
        (TOP + "[line]\ntab = 3", "warning", "is not a text"),
        (TOP + '[times]\ndays = { one = "ein Tag" }', "warning", "needs the form other"),
        (TOP + "[line]\ntab = Linie", "error", "line 4"),
        (TOP + '[verdicts]\nPASS = "io"\nFAIL = "IO"', "error", "one word for two"),
        ('version = 1\nlanguage = "Deutsch"', "error", 'such as language = "de"'),
        ('version = 2\nlanguage = "de"', "error", "has version 2"),
    ],
)
def test_a_check_names_each_mistake_in_a_translation(tmp_path, text, level, message):
    (found_level, found_message), *_ = findings_on(tmp_path, text)
    assert found_level == level
    assert message in found_message


def test_the_english_table_is_a_translation_to_start_from(tmp_path, client):
    bw.write_words(tmp_path / "english.toml")
    text = (tmp_path / "english.toml").read_text("utf-8")
    assert client.get("/page/words.toml").content == ENGLISH_FILE.read_bytes()
    words = Words.read(tmp_path / "english.toml")
    assert (words.translated, words.mistakes, "[verdicts]" in text) == (len(ENGLISH), (), True)
    with pytest.raises(FileExistsError):
        bw.write_words(tmp_path / "english.toml")


def test_a_broken_translation_leaves_the_line_running_in_english_with_an_alarm(tmp_path, serve):
    write_settings(tmp_path)
    (tmp_path / "words.toml").write_bytes(
        b'version = 1\nlanguage = "de"\n[line]\ntab = "Pr\xfcfen"'
    )
    client = serve()
    assert client.inspect(GOOD).json()["verdict"] == "PASS"
    assert "NO CONNECTION" in client.get("/").text
    (alarm,) = client.station.status().alarms
    assert "Save it as UTF-8" in alarm.message


def test_the_command_writes_the_words_beside_the_stations_file_and_replaces_none(tmp_path, cli):
    assert cli("station", "line/station.toml", "--words").code == 0
    assert (tmp_path / "line/words.toml").read_bytes() == ENGLISH_FILE.read_bytes()
    assert "--force" in cli("station", "line/station.toml", "--words").err


def test_the_page_for_reviewing_alone_is_translated_too(client, tmp_path):
    client.inspect(BAD)
    (tmp_path / "de.toml").write_text(TOP + '[review]\ntab = "Nachprüfen"', "utf-8")
    words = Words.read(tmp_path / "de.toml")
    with serving_review(Selection.find(tmp_path / "o"), None, 0, words) as url:
        assert "<h1>Nachprüfen</h1>" in client.get(url).text


def test_a_long_verdict_leaves_room_for_the_parts_name(tmp_path, serve, visit):
    words = '[verdicts]\nERROR = "NICHT PRÜFBAR"\nFAIL = "DURCHGEFALLEN"'
    (tmp_path / "words.toml").write_text(TOP + words, "utf-8")
    client = serve()
    page = visit(client.station.url)
    for image, shown in [(b"", "NICHT PRÜFBAR"), (BAD, "DURCHGEFALLEN")]:
        client.inspect(image, "SN-1042")
        expect(page.locator("#verdict-word")).to_have_text(shown)
        assert page.locator("#verdict-part").evaluate("e => e.scrollWidth === e.clientWidth")
        assert page.locator("#verdict").evaluate("e => e.scrollHeight === e.clientHeight")
