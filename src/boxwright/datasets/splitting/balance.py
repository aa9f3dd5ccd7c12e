"""Sharing whole groups among splits so that each split gets its share of everything."""

import numpy as np

from boxwright.arrays import Array

# Few, lumpy groups need a search; many small ones balance by themselves.
_SEARCH_LIMIT = 200
_MAX_MOVES = 100
# A class that a split lacks can be neither learnt nor measured there.
_ABSENCE_COST = 0.5


def assign_groups(contents: Array, weights: Array, shares: Array, seed: int) -> Array:
    """The split of each group; no split stays empty.

    Args:
        contents: (groups, kinds) amounts, such as images and boxes of each class.
        weights: how much each kind's balance matters.
        shares: what each split should get of every kind.
        seed: picks among the results that are about as good.
    """
    rng, parts = np.random.default_rng(seed), contents / contents.sum(axis=0)

    def cost(held: Array, share: Array) -> Array:
        return (
            ((held - share) ** 2 / share + _ABSENCE_COST * share * (held < 1e-12)) * weights
        ).sum(axis=-1)

    def greedy() -> Array:
        held, split = np.zeros((len(shares), parts.shape[1])), np.empty(len(parts), np.intp)
        order = np.argsort(-parts.max(axis=1) * rng.uniform(0.3, 1, len(parts)), kind="stable")
        for group in order:  # Large groups first, each to the split that lacks most of what it has.
            split[group] = (
                ((held + parts[group] / 2) / shares[:, None] * parts[group] * weights)
                .sum(axis=1)
                .argmin()
            )
            held[split[group]] += parts[group]
        for empty in np.setdiff1d(np.arange(len(shares)), split):
            fullest = np.flatnonzero(split == np.bincount(split).argmax())
            split[fullest[parts[fullest, 0].argmin()]] = empty
        return split

    def total_cost(split: Array) -> float:
        return float(
            sum(cost(parts[split == s].sum(axis=0), share) for s, share in enumerate(shares))
        )

    def improved(split: Array) -> Array:
        for _ in range(_MAX_MOVES):
            best: tuple[float, Array] = (-1e-12, split)
            for a, b in zip(*np.triu_indices(len(shares), 1), strict=True):
                # Swap a group of a with a group of b. The last row of each stands for "none".
                members = [np.flatnonzero(split == s) for s in (a, b)]
                give, take = (np.vstack([parts[rows], 0 * parts[:1]]) for rows in members)
                flow, held_a, held_b = take - give[:, None], give.sum(axis=0), take.sum(axis=0)
                change = cost(held_a + flow, shares[a]) + cost(held_b - flow, shares[b])
                change -= change[-1, -1]
                change[:-1, -1] += 1e9 * (len(members[0]) == 1)
                change[-1, :-1] += 1e9 * (len(members[1]) == 1)
                i, j = np.unravel_index(change.argmin(), change.shape)
                if change[i, j] < best[0]:
                    best = change[i, j], split.copy()
                    best[1][members[0][i : i + 1]], best[1][members[1][j : j + 1]] = b, a
            if best[1] is split:
                break
            split = best[1]
        return split

    if len(parts) > _SEARCH_LIMIT:
        return greedy()
    return min(
        (improved(greedy()) for _ in range(max(_SEARCH_LIMIT // len(parts), 2))), key=total_cost
    )
