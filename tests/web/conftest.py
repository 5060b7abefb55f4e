import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients
from tests.web.steps import Watched

expect.set_options(timeout=30_000)

# The address bar's pop-ups and a spare renderer cost each tab as much as the pages do.
UNSEEN = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,PreloadTopChromeWebUI,SpareRendererForSitePerProcess"
# The flag replaces Playwright's own, so it repeats what keeps Chromium off the network and its clicks reliable.
OFFLINE = "MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch,AimEnabled,LensOverlay"
STEADY = "PaintHolding,HttpsUpgrades,DestroyProfileOnBrowserClose,AvoidUnnecessaryBeforeUnloadCheckSync"
FLAGS = ["--disable-gpu", "--disable-quic", f"--disable-features={UNSEEN},{OFFLINE},{STEADY}"]


# Playwright keeps an event loop running in this thread, which must not outlast these tests.
@pytest.fixture(scope="module")
def browser(need):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=FLAGS)


@pytest.fixture(scope="module")
def context(browser, service):
    """Tests share its cache. The pages keep all else in the tab, which is new for each."""
    viewport = {"width": 1280, "height": 900}
    with browser.new_context(base_url=str(service.base_url), viewport=viewport, reduced_motion="reduce") as shared:
        yield shared


@pytest.fixture
def watched(context, service):
    """Every test also fails on a request to another origin, a script's error or a breach of the security policy."""
    with context.new_page() as tab:
        watched = Watched(tab, str(service.base_url))
        yield watched
    assert watched.faults == []


@pytest.fixture
def stranger(watched):
    watched.page.goto("/")
    return watched.page


@pytest.fixture
def page(stranger, service):
    stranger.get_by_label("API key").fill(service.settings["PHENOSERVE_API_KEY"])
    stranger.get_by_role("button", name="Sign in").click()
    expect(stranger.get_by_role("heading", level=1)).to_have_text("Datasets")
    return stranger


@pytest.fixture(scope="session")
def ward(service):
    return service.call("POST", "/v1/datasets", {"patients": clinic_patients(), "name": "Ward", **CLINIC_OPTIONS})


@pytest.fixture(scope="session")
def pair(service, ward):
    """The ids of two models of one dataset."""
    paths = [service.train(ward, method="glrm", n_subtypes=n, params=QUICK["glrm"]) for n in (3, 2)]
    return [path.rsplit("/", 1)[1] for path in paths]
