// Opens one of our pages in the same session, as the browser's Forward button would.
// navigation.py says why the browser does this, and not the server.
function openPage(url) {
  history.pushState({}, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
  scrollToTop();
}

function scrollToTop() {
  document.querySelector('[data-testid="stMain"]').scrollTo(0, 0);
}
