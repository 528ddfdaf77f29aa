"""Uploading, replacing and adding to datasets."""

import os

import numpy as np
import pytest
from playwright.sync_api import expect

from barlens.market.table import Table
from tests.support.bars import as_csv
from tests.support.browser import (
    answer_dialog,
    button,
    choose,
    drop,
    expect_title,
    follow,
    label,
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
    page.goto("/#/upload")
    drop(page, "dates.csv", DAY_OR_MONTH)
    button(page, "Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("“Date order” to dmy")
    expect(page.get_by_label("Date order")).to_be_focused()
    page.get_by_label("Date order").select_option(label="dmy")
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
