"""The same model without particles: each species is evenly mixed wherever it passes freely, and has no noise."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import integrate, sparse

from gpubio.cell.data import field_checks, passages, rate_laws
from gpubio.cell.data.model import Model
from gpubio.cell.method.reaction_rules import Channel
from gpubio.runtime.errors import InputError, quoted

MOST_MOLECULES = 1e30
MOST_EVALUATIONS = 2_000_000


class Ode:
    """Its variables are the molecules in each pool. What walls and faces absorb or let through one way is left out."""

    def __init__(self, model: Model, channels: Sequence[Channel], report: Callable[[], None] = lambda: None) -> None:
        self.model = model
        self.channels = channels
        self._report = report
        self._volumes = model._space.volumes
        self._permeabilities = model._permeabilities
        self.pools = passages.pools(model, self._permeabilities)
        species, regions = np.nonzero(self.pools >= 0)
        self.size = int(self.pools.max()) + 1
        self._room = np.bincount(self.pools[species, regions], self._volumes[regions])
        self._species = np.empty(self.size, int)
        self._species[self.pools[species, regions]] = species
        self._laws = [channel for channel in channels if channel.law and channel.rate]
        self._collect_terms()

    def start(self) -> np.ndarray:
        model = self.model
        by_region = np.zeros(self.pools.shape)
        for number, one in enumerate(model.species):
            room = self._volumes * (self.pools[number] >= 0)
            by_region[number] = model._spread(one) * room / room.sum()
        for release in model.releases:
            site = model._space.members(field_checks.release_site(model, release))
            found = field_checks.trial_regions(model, release)
            shares = np.bincount(found[np.isin(found, site)], minlength=len(self._volumes))
            by_region[model._numbers[release.species]] += release.count * shares / shares.sum()
        return self.pooled(by_region)

    def continued(self, amounts: np.ndarray) -> np.ndarray:
        """Where an earlier stretch ended, with each clamped species at this model's level."""
        is_clamped = np.array([one.clamped for one in self.model.species])
        return np.where(is_clamped[self._species], self.start(), amounts)

    def pooled(self, by_region: np.ndarray) -> np.ndarray:
        return np.bincount(self.pools[self.pools >= 0], by_region[self.pools >= 0], self.size)

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        """By species; ``amounts`` may have times as a first axis."""
        return np.add.reduceat(amounts, np.flatnonzero(np.diff(self._species, prepend=-1)), axis=-1)

    def solve(self, start: np.ndarray, times: np.ndarray, tolerance: float = 1e-9) -> np.ndarray:
        """Times x pools. ``times`` rise from that of ``start``."""
        self._evaluations = 0
        if times[-1] == times[0]:
            return np.tile(start, (len(times), 1))
        least = tolerance * 1e-4 * max(1e-3, min(1.0, self._room.min()))
        # LSODA, but not through solve_ivp, which in SciPy 1.17 never frees its work arrays.
        limits = {"rtol": tolerance, "atol": least, "tcrit": times[-1:], "mxstep": MOST_EVALUATIONS}
        amounts, report = integrate.odeint(self._change, start, times, tfirst=True, full_output=True, **limits)
        if report["message"] != "Integration successful.":
            raise InputError(f"The ODE of {self.model.name} cannot be solved ({report['message']}). Check its rates.")
        return np.maximum(amounts, 0)

    def hazards(
        self, channels: Sequence[Channel], amounts: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each species' highest chance a second of reacting, and the channel that adds most to it then."""
        densities = np.where(self.pools >= 0, (amounts / self._room)[:, self.pools], 0)
        totals = self.totals(amounts)
        total = np.zeros(densities.shape)
        leading = np.zeros(len(self.pools))
        culprits = np.zeros(len(self.pools), int)
        for number, channel in enumerate(channels):
            inside = (channel.site >> np.arange(len(self._volumes)) & 1) * bool(channel.rate)
            for place, species in enumerate(channel.reactants):
                if channel.law:
                    events = np.array([self._events(channel, *moment) for moment in zip(totals, times, strict=True)])
                    each = (events / np.maximum(totals[:, species], 1))[:, None]
                elif channel.is_pair:
                    each = channel.rate * densities[:, channel.reactants[1 - place]]
                else:
                    each = np.full((1, 1), channel.rate)
                total[:, species] += each * inside
                if (peak := (each * inside).max()) > leading[species]:
                    leading[species] = peak
                    culprits[species] = number
        return total.max(axis=(0, 2)) * (totals.max(axis=0) > 0), culprits

    def _collect_terms(self) -> None:
        """A term's flow is a constant times the amounts in two pools; the pool past the last always holds 1."""
        terms: list[tuple[float, int, int]] = []
        changes: list[tuple[float, int, int]] = []

        def add(constant: float, reactants: list[int], made: list[tuple[float, int]]) -> None:
            changes.extend((amount, pool, len(terms)) for amount, pool in made + [(-1.0, pool) for pool in reactants])
            first, second, *_ = *reactants, self.size, self.size
            terms.append((constant / np.prod(self._room[reactants]), first, second))

        for channel in self.channels:
            for region in self.model._space.members(channel.site) if channel.rate and not channel.law else ():
                made = [share for species in channel.products for share in self._landing(species, 1 << region)]
                add(channel.rate * self._volumes[region], [self.pools[s, region] for s in channel.reactants], made)
        table = self._permeabilities
        for species, source, target in np.argwhere((table > 0) & (table < passages.FREE)):
            stays = table[species, target, source] < passages.FREE
            if stays and self.pools[species, source] >= 0 and not self.model.species[species].clamped:
                flow = table[species, source, target] * self.model._space.areas[source, target]
                add(flow, [self.pools[species, source]], [(1.0, self.pools[species, target])])
        add(0.0, [], [(0.0, 0)])
        self._constants, self._first, self._second = map(np.array, zip(*terms, strict=True))
        amounts, rows, columns = zip(*changes, strict=True)
        self._stoichiometry = sparse.csr_array((amounts, (rows, columns)), (self.size, len(terms)))
        self._law_products = np.zeros((len(self._laws), self.size))
        for row, channel in zip(self._law_products, self._laws, strict=True):
            site = channel.site
            if channel.reactants:
                site &= self.model._mask(self.model.species[channel.reactants[0]].name)
            for share, pool in (share for species in channel.products for share in self._landing(species, site)):
                row[pool] += share

    def _landing(self, species: int, site: int) -> list[tuple[float, int]]:
        """The shares of a product, by pool. One that may not be at the site lands anywhere in its own regions."""
        own = self.model._mask(self.model.species[species].name)
        regions = self.model._space.members(own & site or own)
        return [(self._volumes[r] / self._volumes[regions].sum(), self.pools[species, r]) for r in regions]

    def _events(self, channel: Channel, totals: np.ndarray, time: float) -> float:
        events = rate_laws.evaluate(channel.law, totals, time)
        if not -1e-6 < events < np.inf:
            raise rate_laws.bad_value(channel.reaction.name, time)
        return events

    def _change(self, time: float, amounts: np.ndarray) -> np.ndarray:
        self._evaluations += 1
        if self._evaluations % 2000 == 0:
            self._report()
        if self._evaluations > MOST_EVALUATIONS or not amounts.max() < MOST_MOLECULES:
            name = quoted(self.model.species[self._species[np.argmax(amounts)]].name)
            why = "needs too many steps" if amounts.max() < MOST_MOLECULES else f"has {name} grow without bound"
            raise InputError(
                f"The ODE of {self.model.name} {why} by {time:.3g} s. Shorten the run, or check the rates."
            )
        padded = np.append(amounts, 1.0)
        change = self._stoichiometry @ (self._constants * padded[self._first] * padded[self._second])
        totals = np.maximum(self.totals(amounts), 0)
        for channel, made in zip(self._laws, self._law_products, strict=True):
            # A law that does not fall to 0 with its reactants still stops when they are gone.
            events = self._events(channel, totals, time) * np.prod(np.minimum(1, 1e9 * totals[[*channel.reactants]]))
            change += events * made
            for species in channel.reactants:
                change -= events * (self._species == species) * amounts / max(totals[species], 1e-300)
        return change
