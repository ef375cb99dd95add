"""The service's page and its API docs, used in Chromium at the size of a phone."""

import pytest
from browsers import open_browser_page
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)> Zebra{{7*7}}" + "a" * 80
TEXT_ONLY = ("--catalogue", "films.csv", "--model", "none", "--set", "encoder=none", "--no-refit")
WIDTH, HEIGHT = 390, 760


@pytest.fixture
def page():
    with open_browser_page() as page:
        page.set_viewport_size({"width": WIDTH, "height": HEIGHT})
        yield page


def locate_titles(page, name):
    return page.locator(f"#{name} .title")


def expect_list(page, service, **body):
    expected = service.request_ok("POST", "/preview/recommend", body)["items"]
    expect(page.locator("#list .facts")).to_contain_text([f"Id {x['item_id']}" for x in expected])
    expect(locate_titles(page, "list")).to_have_count(len(expected))
    return expected


def submit(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")


def test_a_visitor_searches_likes_filters_and_goes_back(start, page):
    service, picture = start(*TEXT_ONLY), "https://pictures.example/z.png"
    row = {"item_id": "z", "title": MARKUP, "price": 99, "stock": 4, "image_link": picture}
    service.request_ok("PUT", "/items", [row])
    service.request_ok("POST", "/events", [{"user_id": "ann", "item_id": "f9"}])
    page.goto(service.url)
    expect(locate_titles(page, "picks")).to_have_count(10)
    expect(page.get_by_label("Filter")).to_have_attribute("placeholder", "Filter: price<20")

    page.locator("#picks").evaluate("list => list.scrollTop = 500")
    submit(page, "Search", "alien")
    expect(locate_titles(page, "picks").first).to_contain_text("Alien")
    assert page.locator("#picks").evaluate("list => list.scrollTop") == 0
    page.locator("#picks").get_by_label("Like Alien", exact=True).click()
    expect(page.locator("#list .because").first).to_have_text("Because of Alien")
    likes = ["f0", expect_list(page, service, items=["f0"])[0]["item_id"]]

    # The list changes between the two halves of a double click.
    first_like = page.locator("#list .like").first
    first_like.click()
    listed = expect_list(page, service, items=likes)
    first_like.dispatch_event("click", {"detail": 2})
    expect(first_like).to_be_focused()
    page.keyboard.press("Enter")
    likes.append(listed[0]["item_id"])
    listed = expect_list(page, service, items=likes)
    expect(page.locator("#opinions li")).to_have_count(3)
    page.evaluate("scrollTo(0, 0)")
    expect(locate_titles(page, "list").nth(1)).to_be_in_viewport()
    page.locator("#list .dislike").first.click()
    body = {"items": likes, "dislikes": [listed[0]["item_id"]]}
    expect_list(page, service, **body)

    submit(page, "Filter", "price>50")
    expect(locate_titles(page, "list")).to_have_text([MARKUP])
    expect(page.locator("#list .facts")).to_have_text("Price 99.00 · Stock 4 · Id z")
    expect(page.locator("#list img")).to_have_attribute("src", picture)
    expect(page.locator("#picks-status")).to_have_text("Only items with price>50.")
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH

    submit(page, "Filter", "prize>50")
    expect(page.locator("#list-status")).to_contain_text("Did you mean 'price'")
    expect(page.locator("#list-status")).to_be_in_viewport()
    expect(locate_titles(page, "list")).to_have_count(0)
    page.go_back()
    expect(page.get_by_label("Filter")).to_have_value("price>50")
    expect(locate_titles(page, "list")).to_have_text([MARKUP])
    submit(page, "Filter", "price>500")
    expect(page.locator("#picks-status")).to_contain_text("Nothing was found.")
    page.get_by_label("Filter").fill("")
    expect_list(page, service, **body)

    submit(page, "Customer id", "ann")
    expect(page.locator("#list-heading")).to_have_text("For ann")
    expect_list(page, service, user_id="ann", **body)
    assert (set(page.refused) - {picture}, page.errors) == (set(), [])
    assert service.request_ok("GET", "/reports/totals")["totals"]["impressions"] == 0


def test_each_failure_is_named_and_the_docs_send_a_request_with_the_key(start, page):
    service = start(*TEXT_ONLY, DAYZERO_API_KEY="a secret")
    page.on("console", lambda x: "Content Security Policy" in x.text and page.errors.append(x.text))
    page.goto(service.url)
    expect(page.get_by_role("alert")).to_have_text("This service needs its key.")
    submit(page, "The service's key", "another")
    expect(page.get_by_role("alert")).to_have_text("The service refused this key.")
    submit(page, "The service's key", "a secret")
    expect(locate_titles(page, "list")).to_have_count(10)

    held_routes, status = [], page.locator("#picks-status")
    page.route("**/preview/search", lambda route: held_routes.append(route))
    submit(page, "Search", "alien")
    expect(status).to_contain_text("Searching…")
    held_routes.pop().fulfill(status=502, body="<h1>Bad Gateway</h1>")
    expect(status).to_contain_text("The service is not responding properly (HTTP 502).")
    status.get_by_role("button", name="Try again").click()
    expect(status).to_contain_text("Searching…")
    held_routes.pop().abort()
    expect(status).to_contain_text("The service cannot be reached.")

    page.set_viewport_size({"width": 1200, "height": 900})
    page.get_by_role("link", name="API").click()
    page.get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill("a secret")
    page.get_by_label("Apply credentials").click()
    page.get_by_role("button", name="Close").last.click()
    operation = page.locator(".opblock").filter(has=page.locator('[data-path="/recommend"]'))
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"request_id"')
    assert (page.refused, page.errors) == ([], [])
