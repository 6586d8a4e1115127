import pytest
from streamlit.testing.v1 import AppTest

from pages.widgets import viewer


def _script(name):
    from importlib import import_module

    import_module(f"pages.{name}").page()


@pytest.fixture
def open_page(admin, monkeypatch):
    def opened(name, caller=admin, **query):
        monkeypatch.setattr(viewer, "caller", lambda: caller)
        app = AppTest.from_function(_script, args=(name,), default_timeout=90)
        app.query_params.update(query)
        assert not app.run().exception
        return app

    return opened
