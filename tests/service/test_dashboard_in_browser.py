"""The dashboard, used in Chromium by an owner with a key and a phone."""

from browsers import open_browser_page
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"
TEXT_ONLY = ("--catalogue", "films.csv", "--model", "none", "--set", "encoder=none", "--no-refit")
WIDTH = 390


def open_tab(page, name):
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    page.locator("#tabs").get_by_role("link", name=name).click()


def edit_rules(page, service):
    open_tab(page, "Rules")
    page.get_by_role("button", name="New scenario").click()
    page.get_by_label("Name", exact=True).fill("home")
    page.get_by_label("Description").fill(MARKUP)
    page.get_by_label("Length").fill("4")
    for action, *cells in [
        ("Add a filter", "prize>3"),
        ("Add a boost", "year<1990", "2.5"),
        ("Add a pin", "z", "2"),
        ("Add a cap", "year", "1"),
    ]:
        page.get_by_role("button", name=action).click()
        for cell in cells:
            page.keyboard.insert_text(cell)
            page.keyboard.press("Tab")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#save-status")).to_contain_text("Did you mean 'price'")
    page.get_by_label("Condition").first.fill("price>3")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#saved-preview .title")).to_have_count(4)
    expect(page.locator("#saved-preview .title").nth(1)).to_have_text(MARKUP)
    expected = {
        "base": "for_you",
        "description": MARKUP,
        "k": 4,
        "where": ["price>3"],
        "boost": [{"where": "year<1990", "factor": 2.5}],
        "pin": [{"item_id": "z", "rank": 2}],
        "max_per": {"year": 1},
    }
    assert service.request_ok("GET", "/scenarios/home") == expected

    # What the form has no field for survives an edit.
    expected |= {"exclude": ["f5"], "boost": [{"where": ["year<1990", "price>9"], "factor": 2}]}
    service.request_ok("PUT", "/scenarios/home", expected)
    page.reload()
    page.get_by_role("button", name="home").click()
    page.get_by_role("button", name="Remove").last.click()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#save-status")).to_have_text("home is saved, and in use.")
    del expected["max_per"]
    assert service.request_ok("GET", "/scenarios/home") == expected


def run_experiment(page, service):
    open_tab(page, "Experiments")
    page.get_by_label("Experiment name").fill("home page")
    page.locator("#experiment-form [name=treatment]").select_option("home")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#results .verdict")).to_contain_text("Too early to tell")
    user_ids = {"control": [], "treatment": []}
    for user_id in (f"{MARKUP}/{number}" for number in range(100)):
        response = service.request_ok("POST", "/recommend", {"user_id": user_id})
        user_ids[response["variant"]].append(user_id)
    purchase = {"item_id": "z", "event": "purchase", "value": 12.5}
    events = [purchase | {"user_id": user_id} for user_id in user_ids["treatment"]]
    service.request_ok("POST", "/events", events)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Stop home page").click()
    expect(page.locator("#results .verdict")).to_contain_text("treatment wins")
    count = len(events)
    cells = ["treatment", count, f"{12.5 * count:.2f}", "12.50", count, 0, count]
    expect(page.locator("#results tbody tr").last.locator("td")).to_have_text(list(map(str, cells)))
    assert service.request_ok("GET", "/experiments/home%20page")["status"] == "stopped"
    return user_ids["treatment"]


def read_overview(page, buyer_count):
    open_tab(page, "Overview")
    count, revenue = str(buyer_count), f"{12.5 * buyer_count:.2f}"
    expect(page.locator("#health")).to_contain_text("Healthy")
    expect(page.locator("#charts strong")).to_have_text(["100", "0", count, revenue])
    row = page.locator("#totals tbody").first.locator("tr", has_text="home")
    expect(row.locator("td")).to_have_text(["home", count, "0", count, revenue, "1,250.00"])
    heights = page.locator("#chart-impressions rect").evaluate_all(
        "bars => bars.map(bar => bar.height.baseVal.value)"
    )
    assert sum(heights) == 100
    expect(page.locator("#verdicts")).to_contain_text("treatment wins")
    expect(page.locator("#refits")).to_contain_text("not been refitted")


def look_up(page, service, user_id):
    open_tab(page, "Look up")
    page.get_by_label("Customer id").fill(user_id)
    page.get_by_role("button", name="Find customer").click()
    expect(page.locator("#subject")).to_contain_text("treatment in home page")
    expect(page.locator("#subject td").first).to_have_text(MARKUP)
    page.get_by_label("Scenario to preview").select_option("buy_again")
    expect(page.locator("#preview .facts")).to_have_text(["Price 99.00 · Id z"])
    page.get_by_label("Customer id").fill("")
    page.get_by_label("Scenario to preview").select_option("for_you")
    page.get_by_label("Item id or title").fill("alien")
    page.get_by_role("button", name="Find item").click()
    page.locator("#matches").get_by_label("View Alien", exact=True).click()
    expected = service.request_ok("POST", "/preview/similar", {"items": ["f0"]})["items"]
    expect(page.locator("#preview .title")).to_contain_text([item["title"] for item in expected])
    expect(page.locator("#preview .because").first).to_have_text("Because of Alien")


def test_an_owner_edits_rules_runs_an_experiment_and_reads_the_results(start):
    service = start(*TEXT_ONLY, DAYZERO_API_KEY="a secret")
    service.request_ok("PUT", "/items", [{"item_id": "z", "title": MARKUP, "price": 99}])
    with open_browser_page() as page:
        page.set_viewport_size({"width": WIDTH, "height": 760})
        page.goto(f"{service.url}/dashboard")
        page.get_by_label("The service's key").fill("a secret")
        page.get_by_role("button", name="Use this key").click()
        expect(page.locator("#totals-status")).to_have_text("No list was served in this period.")
        edit_rules(page, service)
        buyer_ids = run_experiment(page, service)
        read_overview(page, len(buyer_ids))
        look_up(page, service, buyer_ids[0])
        open_tab(page, "Overview")
        assert (page.locator("img").count(), page.refused, page.errors) == (0, [], [])
    assert service.request_ok("GET", "/reports/totals")["totals"]["impressions"] == 100
