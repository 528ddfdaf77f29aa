"""Uploading, replacing and adding to datasets."""

import os

import numpy as np
import pytest
from playwright.sync_api import expect

from barlens.market.table import Table
from barlens.market.times import iso_times
from tests.support.bars import as_csv
from tests.support.browser import (
    PHONE,
    answer_dialog,
    button,
    choose,
    drop,
    expect_title,
    expect_to_fit,
    follow,
    label,
    plotted,
    unfold,
    visit,
)
from tests.support.service import ok

DAY_OR_MONTH = b"date,open,high,low,close\n01/02/2024,2,3,1,2\n02/02/2024,2,3,1,2.5\n"


def stored(service, name):
    return ok(service.http.get(f"/datasets/{name}"))


def add_rows(page, name, content):
    visit(page, f"upload?name={name}&add", "Upload data")
    drop(page, "more.csv", content)
    button(page, "Upload").click()


def test_an_ambiguous_file_is_settled_then_replaced_extended_and_deleted(page, service):
    page.refusals = {422}
    visit(page, "upload", "Upload data")
    drop(page, "dates.csv", DAY_OR_MONTH)
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("“Date order” to Day first")
    expect(page.get_by_label("Date order")).to_be_focused()
    page.get_by_label("Date order").select_option(label="Day first")
    button(page, "Upload").click()
    expect_title(page, "dates")
    assert stored(service, "dates")["first_time"] == "2024-02-01T00:00:00"

    follow(page, "Add rows")
    expect_title(page, "Upload data")
    drop(page, "more.csv", b"date,open,high,low,close\n2024-02-03,2,3,1,2\n")
    button(page, "Upload").click()
    expect_title(page, "dates")
    assert stored(service, "dates")["rows"] == 3

    drop(page, "dates.csv", b"x,<b>note</b>\n1,a\n2,b\n")
    button(page, "Upload").click()
    answer_dialog(page, "Cancel")
    assert stored(service, "dates")["rows"] == 3
    button(page, "Upload").click()
    answer_dialog(page, "Replace")
    expect(page.locator(".warning")).to_contain_text("<b>note</b>")

    button(page, "Delete").click()
    page.keyboard.press("Escape")
    assert stored(service, "dates")["kind"] == "table"
    button(page, "Delete").click()
    answer_dialog(page, "Delete")
    expect_title(page, "Overview")
    assert service.http.get("/datasets/dates").status_code == 404


def test_a_replacement_stays_chosen_and_shows_the_symbol_that_stays(page, service, walk):
    service.upload("tagged", walk.take(slice(200)), symbol="EURUSD")
    visit(page, "upload?name=tagged&add", "Upload data")
    choose(page, "This name exists", "Replace its rows")
    drop(page, "other.csv", as_csv(walk.take(slice(200, 250))))
    expect(label(page, "Symbol")).to_have_value("EURUSD")
    expect(page.locator("form")).to_contain_text("It stays with this name")
    button(page, "Upload").click()
    expect(page.get_by_role("dialog")).to_contain_text("Its symbol stays EURUSD")
    answer_dialog(page, "Replace")
    expect_title(page, "tagged")
    assert stored(service, "tagged")["rows"] == 50


def test_added_bars_show_their_warnings_and_refusals_in_the_pages_words(page, service, walk):
    service.upload("growing", walk.take(slice(300)))
    add_rows(page, "growing", as_csv(walk.take(slice(300, 320))) + b"2020-01-23T08:00:00,,,,,\n")
    expect(page.get_by_role("main").get_by_role("status")).to_contain_text("Added 20 new rows")
    expect(page.locator(".warning")).to_contain_text("Skipped")

    page.refusals = {409}
    bars = walk.take(slice(280, 320))
    halved = Table({name: values / 2 for name, values in bars.columns.items()}, bars.time)
    add_rows(page, "growing", as_csv(halved))
    expect(page.get_by_role("alert")).to_contain_text("set “Overwrite history” to Yes")
    expect(page.get_by_role("alert")).not_to_contain_text("PUT")
    choose(page, "Overwrite history", "Yes")
    button(page, "Upload").click()
    expect_title(page, "growing")
    assert stored(service, "growing")["last_close"] == halved.columns["close"][-1]


@pytest.mark.parametrize("has_times", [True, False])
def test_rows_that_overlap_a_table_are_not_doubled(page, service, walk, has_times):
    table = Table({"x": walk.columns["close"][:60]}, walk.time[:60] if has_times else None)
    table, name = Table(table.columns | {"y": np.arange(60.0)}, table.time), f"overlap-{has_times}"
    whole = service.upload(name, table)
    service.upload(name, table.take(slice(40)))
    add_rows(page, name, as_csv(table.take(slice(25, 60))))
    expect(page.locator(".warning")).to_contain_text("Left out 15 of the rows")
    assert stored(service, name)["sha256"] == whole["sha256"]


def test_a_file_corrected_since_it_was_chosen_is_asked_for_again(page, tmp_path):
    page.refusals = {422}
    file = tmp_path / "corrected.csv"
    file.write_bytes(DAY_OR_MONTH)
    page.goto("/#/upload")
    page.get_by_label("Drop a file").set_input_files(file)
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_be_visible()
    file.write_bytes(DAY_OR_MONTH + b"13/02/2024,2,3,1,2\n")
    os.utime(file, (1e9, 1e9))
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose it again")
    page.locator("[type=file]").set_input_files(file)
    button(page, "Upload").click()
    expect_title(page, "corrected")


def test_a_slow_upload_shows_progress_is_sent_once_and_leaves_another_form_alone(page, walk):
    held = []
    page.route("**/datasets/slow?*", lambda route: held.append(route))
    page.route("**/datasets/slow", lambda route: held.append(route))
    visit(page, "upload", "Upload data")
    drop(page, "slow.csv", as_csv(walk))
    with page.expect_request(lambda request: request.method == "PUT"):
        button(page, "Upload").dblclick()
    expect(page.get_by_role("progressbar", name="Upload")).to_be_visible()
    page.locator("#sidebar").get_by_role("link", name="Train", exact=True).click()
    expect_title(page, "Train a model")
    label(page, "Name").fill("half-typed")
    (upload,) = held
    upload.continue_()
    expect(page.locator("#news")).to_contain_text("Upload: done")
    expect(label(page, "Name")).to_have_value("half-typed")


def test_a_file_of_several_symbols_is_picked_from_and_then_added_by_its_symbol(page, service):
    def two_symbols(*days):
        rows = (f"2024-01-{day:02},{s},{n},3,1,2\n" for day in days for n, s in enumerate("AB", 1))
        return "".join(["time,symbol,open,high,low,close\n", *rows]).encode()

    page.refusals = {422}
    visit(page, "upload", "Upload data")
    drop(page, "pair.csv", two_symbols(1, 2, 3))
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("Enter one of them as “Symbol”")
    label(page, "Symbol (optional)").fill("B")
    button(page, "Upload").click()
    expect(page.locator("#sidebar [aria-current]")).to_have_text("pair1 day")
    add_rows(page, "pair", two_symbols(4, 5))
    expect(page.locator(".notice.good")).to_have_text("Added 2 new rows to pair.")
    assert plotted(page, "The newest 5 bars", "open") == [2] * 5


def test_older_bars_are_looked_at_and_deleted_on_a_phone_by_keyboard(page, service, walk):
    name, times = "long" * 25, iso_times(walk.time[:100])
    service.upload(name, walk.take(slice(100)))
    page.set_viewport_size(PHONE)
    visit(page, f"datasets/{name}", name)
    label(page, "Up to").fill(times[0][:10])
    first_day = sum(time[:10] == times[0][:10] for time in times)
    closes = plotted(page, f"The newest {first_day} bars", "close")
    assert closes == list(walk.columns["close"][:first_day])

    unfold(page, "Delete some rows")
    label(page, "From").press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Give “From”, “To” or both.")
    # The service would read this as an epoch, and so as the start of the data.
    label(page, "From").fill("202001")
    expect(page.locator("input:invalid")).to_have_count(1)
    label(page, "From").fill(times[90][:16].replace("T", " "))
    label(page, "From").press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    expect_to_fit(page)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".notice.good")).to_contain_text("Deleted 10 rows")
    assert stored(service, name)["last_time"] == times[89]
    expect_to_fit(page)


def test_a_long_list_of_datasets_leaves_the_rest_of_the_sidebar_in_sight(page, service):
    many = [stored(service, "walk") | {"name": f"d{number}"} for number in range(50)]
    page.route("**/datasets", lambda route: route.fulfill(json=[*many, stored(service, "walk")]))
    visit(page, "datasets/walk", "walk")
    expect(page.locator("#sidebar")).to_contain_text("Datasets · 51")
    expect(page.locator("#sidebar [aria-current]")).to_be_in_viewport()
    expect(page.get_by_role("heading", name="Watches")).to_be_in_viewport()
