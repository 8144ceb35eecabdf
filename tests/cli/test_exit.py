import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.slow
def test_a_command_that_has_used_torchs_optimisers_exits_in_silence():
    use = "import torch; torch.optim.Adam(torch.nn.Linear(1, 1).parameters())"
    program = f"{use}; from a3c.cli import main; main(['check', 'CartPole-v1'])"
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, check=True).stderr == b""
