from contextlib import ExitStack

import pytest

from tests.support.gateway_rig import BashSession, Gateway
from tests.support.scripted_model import ScriptedModel


@pytest.fixture
def start(tmp_path):
    """Gives a model that follows a script, and a session whose gateway leads to it."""
    with ExitStack() as stack:

        def start(script, **chosen):
            model = stack.enter_context(ScriptedModel(script))
            gateway = stack.enter_context(Gateway(tmp_path, model, **chosen))
            return model, BashSession(tmp_path, gateway)

        yield start
