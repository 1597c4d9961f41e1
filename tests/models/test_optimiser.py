from copy import deepcopy

import torch

from satg_scale.models.transformer.optimiser import AdamW


def test_its_steps_are_those_of_the_stock_class():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList([torch.nn.Linear(5, 3), torch.nn.Linear(1, 1)])  # one goes unused
    theirs, inputs = deepcopy(ours), torch.randn(7, 5)
    optimiser = AdamW(ours.parameters(), 0.05)
    stock = torch.optim.AdamW(theirs.parameters(), weight_decay=0.05, fused=True)
    for rate in (0.1, 0.03, 0.2):
        stock.zero_grad()
        for model in (ours, theirs):
            model[0](inputs).square().sum().backward()
        stock.param_groups[0]["lr"] = rate
        stock.step()
        optimiser.step(rate)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
