"""Models as the installed coremltools converts them."""

import pytest
from coreml_models import MODELS
from model_command import check_model, list_unmatched_nodes


@pytest.mark.parametrize("name", MODELS)
def test_tensors_of_the_source_match_at_every_node(name):
    make_model, *arguments = MODELS[name]
    model, tensors = make_model(*arguments)
    model.save("model.mlpackage")
    assert list_unmatched_nodes(check_model("model.mlpackage", tensors)) == []
