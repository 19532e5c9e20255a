"""The explorer in Chromium, and its server."""

import json
import math
import signal
import subprocess
import sys
from http.client import HTTPConnection
from threading import Thread

import pytest
from playwright.sync_api import expect

from instruments import notebook
from lab import EnvironmentFailed
from lab.cli import main
from lab.explorer import Explorer
from lab.explorer.pages import saved_page
from lab.explorer.server import Server
from lab.explorer.views import RULERS, TEMPERATURES
from tests.models.tiny import save_tiny_model
from tests.pages.browser import MARKUP, column, figure, fits_its_width, is_only_text, numbers, tab

TEXT = "a small pebble rolls"


@pytest.fixture(scope="module")
def server(teacher):
    with Server(teacher, TEXT) as serving:
        Thread(target=serving.serve_forever, daemon=True).start()
        yield serving
        serving.shutdown()


@pytest.fixture
def page(browser, server):
    with tab(browser, server.url) as opened:
        settled(opened)
        yield opened


def settled(page):
    expect(page.locator("#panels")).to_have_attribute("aria-busy", "false")


def rows_of(page, ruler):
    return page.get_by_role("group", name=f"Layers by {ruler}").get_by_role("button")


def assert_rows_equal(page, reading, position, heat):
    rows, layers = rows_of(page, reading.ruler), reading.readouts[position - 1]
    tops = [reading.spellings[one.tokens[0]].replace(" ", "·") for one in layers]
    assert rows.locator(".token").all_text_contents() == tops
    shown = [float(text.rstrip("%")) for text in rows.locator(".probability").all_text_contents()]
    assert shown == pytest.approx([100 * one.top_probs[heat] for one in layers], abs=0.051)


def test_the_rows_show_an_echo_then_a_guess_then_confidence(page):
    page.get_by_label("Pick a prompt").select_option(label="the hungry cat")
    expect(page.locator("#question")).to_have_text("After cat the model says sleeps")
    stages = rows_of(page, "logit").evaluate_all("rows => rows.map(row => row.className)")
    assert stages == [*["echo"] * 4, "forming", "confident", "confident"]


def test_clicks_choose_position_layer_and_temperature_and_show_the_apis_numbers(page, teacher):
    reading, heat = teacher.read(TEXT), TEMPERATURES.index(2)
    page.locator("#tokens").get_by_role("button", name="small").click()
    rows_of(page, "logit").nth(5).click()
    page.get_by_label("Temperature").fill(str(heat))
    assert_rows_equal(page, reading, 2, heat)

    layers = reading.readouts[1]
    shown = numbers(figure(page, "Layer 5, logit"))
    assert [row["token"] for row in shown] == [reading.spellings[token] for token in layers[5].tokens]

    def at_2(readout, log_prob):
        return readout.top_probs[heat] * math.exp((log_prob - readout.log_probs[0]) / 2)

    assert column(shown, "probability") == pytest.approx([at_2(layers[5], one) for one in layers[5].log_probs], 1e-3)
    final = column(numbers(page.locator("#probability")), "probability")
    assert final == pytest.approx([at_2(one, one.target_log_prob) for one in layers], 1e-3)
    entropy = column(numbers(page.locator("#entropy")), "entropy")
    assert entropy == pytest.approx([one.entropies[heat] for one in layers], 1e-3)

    page.locator("#entropy [aria-label=dot]").last.locator("*").nth(3).hover(force=True)
    expect(page.locator("#entropy [aria-label=tip]")).to_contain_text(f"entropy: {entropy[3]}")


def test_the_attribution_bars_are_the_instruments_and_sum_to_the_logit(page, teacher):
    parts = notebook.attribution(teacher.model.path, TEXT).query("position == 4")
    shown = numbers(page.locator("#attribution"))
    assert column(shown, "contribution") == pytest.approx(parts["contribution"].tolist(), 1e-3)
    assert max(shown, key=lambda row: float(row["contribution"]))["part"] == "block 4 MLP"
    logit = f"{parts['logit'].iloc[0]:+.2f}"
    expect(page.locator("#attribution")).to_contain_text(f"together {logit}. The model's logit is {logit}.")


def test_every_ruler_can_be_chosen_and_set_beside_another(page, teacher):
    page.get_by_label("Compare with").select_option("patch")
    for ruler in RULERS[:-1]:
        page.locator("#ruler").select_option(ruler)
        expect(page.locator("#grids h4")).to_have_text([ruler, "patch"])
        settled(page)
        for reading in (teacher.read(TEXT, ruler), teacher.read(TEXT, "patch")):
            assert_rows_equal(page, reading, 4, TEMPERATURES.index(1))
            cells = page.get_by_role("grid", name=reading.ruler).locator("td").all_text_contents()
            by_layer = zip(*reading.readouts, strict=True)
            assert cells == [reading.spellings[one.tokens[0]] for layer in by_layer for one in layer]


def test_the_keyboard_alone_types_a_prompt_and_moves_through_it(page):
    page.get_by_role("textbox", name="Prompt").fill("the big table")
    page.keyboard.press("Enter")
    expect(page.locator("#question")).to_contain_text("After table")
    for key in (*["Tab"] * 6, "ArrowLeft", "Tab", "ArrowUp", "ArrowUp", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("#question")).to_contain_text("After big")
    expect(page.get_by_role("button", name="Data: Layer 2, logit")).to_be_focused()


def test_a_refused_prompt_says_why_and_the_page_goes_on(page):
    box = page.get_by_role("textbox", name="Prompt")
    box.fill("cat " * 200)
    box.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("201 tokens, and the limit is 128")
    box.fill(MARKUP)
    box.press("Enter")
    expect(page.locator("#question")).to_contain_text("After <unk>")
    assert is_only_text(page)


def test_a_saved_page_needs_no_server_keeps_markup_as_text_and_fits_a_phone(browser, tmp_path):
    text = MARKUP + "\x1b\u202e"
    with Explorer(save_tiny_model(tmp_path / "<img src=x>")) as explorer:
        (tmp_path / "page.html").write_text(saved_page(explorer, text), "utf-8")
        reading = explorer.read(text, "self")
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    with tab(browser, (tmp_path / "page.html").as_uri(), **phone) as page:
        page.get_by_label("Compare with").select_option("self")
        expect(page.locator("#grids h4")).to_have_text(["logit", "self"])
        depths = page.locator("#tokens .depth[title^=self]").all_text_contents()
        assert depths == [f"{at}{' ↯' * lost}" for at, lost in zip(reading.depths, reading.unfixed, strict=True)]
        assert any(reading.unfixed)
        spelt = "".join(page.locator("#tokens .token").all_text_contents())
        assert spelt.startswith("<s>" + MARKUP.replace(" ", "·") + "\\u001b")
        expect(page.locator("#ruler option", has_text="tuned")).to_be_disabled()
        expect(page.locator("header")).to_contain_text("<img src=x>")
        assert is_only_text(page) and fits_its_width(page)


def ask(port, method="POST", path="/read", body='{"text": "the cat", "view": "logit"}', **headers):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, body if method == "POST" else None, {"Connection": "close", **headers})
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_the_server_listens_on_loopback_and_answers_only_its_own_page(server):
    address, port = server.server_address
    assert address == "127.0.0.1"
    assert ask(port, Origin=server.url.rstrip("/"))[0] == ask(port, Host="localhost:9")[0] == 200
    foreign = [{"Host": f"site.example:{port}"}, {"Host": "localhost.example"}, {"Origin": "null"}]
    for headers in (*foreign, {"Origin": "https://site.example"}, {"Origin": f"http://127.0.0.1:{port + 1}"}):
        assert ask(port, **headers)[0] == ask(port, "GET", "/", **headers)[0] == 403
    assert ask(port, "GET", "/pyproject.toml")[0] == 404


def test_the_server_refuses_a_malformed_or_oversized_request(server):
    for body in ("", "[" * 9999, '{"text": "the cat", "view": "other"}', '{"text": "\\ud800", "view": "logit"}'):
        status, answer = ask(server.server_port, body=body)
        assert (status, json.loads(answer)["error"]["code"]) == (400, "bad-input")
    assert "too long" in ask(server.server_port, body="", **{"Content-Length": "99999999"})[1]


def test_a_port_in_use_is_named(server, teacher):
    with pytest.raises(EnvironmentFailed, match=f"Port {server.server_port}"):
        Server(teacher, port=server.server_port)


def test_the_command_needs_no_lab_prints_its_address_and_stops_cleanly(tmp_path):
    line = [sys.executable, "-m", "lab", "explore", "the wooden table", "--json"]
    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = json.loads("".join(process.stdout.readline() for _ in range(3)))["url"]
            status, page = ask(int(url.rpartition(":")[2].rstrip("/")), "GET", "/")
        finally:
            process.send_signal(signal.SIGTERM)
        assert (status, process.communicate(), process.returncode) == (200, ("", ""), 0)
    assert "the wooden table" in page


def test_the_command_saves_a_page_and_refuses_a_missing_model(tmp_path, capsys):
    assert main(["explore", "the cat", "--out", str(tmp_path / "page.html")]) == 0
    assert "connect-src &#39;none&#39;" in (tmp_path / "page.html").read_text()
    assert main(["explore", "--model", str(tmp_path / "no\x1b[2Jne")]) == 2
    assert "no\\x1b[2Jne" in capsys.readouterr().err
