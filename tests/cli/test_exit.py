import pytest
from support import start_python


@pytest.mark.slow
def test_a_command_that_has_used_torchs_optimisers_exits_in_silence():
    use = "import torch; torch.optim.Adam(torch.nn.Linear(1, 1).parameters())"
    program = f"{use}; from a3c.cli import main; main(['check', 'CartPole-v1'])"
    with start_python("-c", program) as process:
        errors = process.communicate(timeout=200)[1]
    assert (process.returncode, errors) == (0, "")
