"""The settings of the trainer's own optimiser."""

import dataclasses

from jax_splat.train._ranges import check_fields, check_shares


@dataclasses.dataclass(frozen=True, kw_only=True)
class Adam:
    """How the default optimiser averages gradients, and how its learning rates change in a run.

    Attributes:
        first_decay, second_decay: Adam's β₁ and β₂, for steps of one view.
        last_rate: The share of its first learning rate that is left to every field but the means.
        hold: With a share `p` of the run done, those rates are multiplied by
            `last_rate**(p**hold)`. So a higher value keeps them high for longer.
        degree_every: The share of the run after which each further degree is trained.
        lean: Keeps no moments for the higher spherical harmonics, which halves the state of a run.
            They move by their gradient over the root of the base colour's second moment.
    """

    first_decay: float = 0.9
    second_decay: float = 0.999
    last_rate: float = 0.2
    hold: float = 2
    degree_every: float = 1 / 30
    lean: bool = False

    def __post_init__(self) -> None:
        check_fields(self, "first_decay", "second_decay", high=0.999999)
        check_fields(self, "last_rate", "hold")
        check_shares(self, "degree_every")
