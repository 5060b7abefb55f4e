"""Each page in Chromium, from the click until nothing on it is still loading."""

import shutil
from functools import partial

from playwright.sync_api import Page, sync_playwright

from benchmarks.simulators import Simulation, simulate
from benchmarks.timing import Times, timed
from tests.support.service import Service

TITLE = "Pages, by patients and columns, in seconds"

_PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def measure(service: Service, small: int, large: int) -> dict[str, Times]:
    plans = (
        Simulation("visits", patients=small, features=12, seed=7005),
        Simulation(patients=large, features=1000, flags=0.95, irrelevant=0.8, seed=7006),
        Simulation("events", patients=large, features=5000, irrelevant=0.9, seed=7007),
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(base_url=str(service.base_url))
        page.goto("/")
        page.get_by_label("API key").fill(service.settings["PHENOSERVE_API_KEY"])
        page.get_by_role("button", name="Sign in").click()
        return {
            f"{plan.layout}, {plan.patients:,} × {plan.features:,}": _journey(service, page, plan) for plan in plans
        }


def _journey(service: Service, page: Page, plan: Simulation) -> Times:
    simulate(plan).frame.write_csv(file := service.folder / "cohort.csv")
    _open(page, "datasets")
    page.locator("input[type=file]").set_input_files(file)
    times = {"Upload": timed(partial(_press, page, "Upload", "text=Continue to training"))[0]}
    dataset = {"id": page.url.rpartition("/")[2]}
    models = [service.train(dataset, n_subtypes=number) for number in (4, 3)]
    for model in models:
        service.report(model)
    first, second = (model.rpartition("/")[2] for model in models)
    paths = {
        "Datasets": "datasets",
        "A dataset": f"datasets/{dataset['id']}",
        "Training": f"datasets/{dataset['id']}/train",
        "Jobs": "jobs",
        "Models": "models",
        "A report": f"models/{first}",
        "Names and settings": f"models/{first}/manage",
        "Two models compared": f"compare/{first}/{second}",
        "The lookup form": f"lookup/{first}",
    }
    return times | {name: timed(partial(_open, page, path))[0] for name, path in paths.items()}


def _open(page: Page, path: str) -> None:
    page.evaluate("document.querySelector('h1').remove()")
    page.evaluate("path => import('./static/actions.js').then(({ go }) => go(path))", path)
    page.wait_for_function("() => document.querySelector('h1') && !document.querySelector('[aria-busy], .waiting')")
    if page.locator("main .bad").count():
        raise RuntimeError(page.locator("main").inner_text())
    page.evaluate(_PAINTED)


def _press(page: Page, button: str, until: str) -> None:
    page.get_by_role("button", name=button, exact=True).click()
    page.wait_for_selector(until)
    page.evaluate(_PAINTED)
