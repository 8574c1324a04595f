"""One time step in plain NumPy: every pair is looked at, and proposals are taken one by one, best first."""

from collections import Counter

import numpy as np
import pandas as pd

from gpubio import cell
from gpubio.cell.data.arrays import FIRE, MEET, MOVE, NEW_ID, OFFSET, PLACING_TRIES, PRODUCT_ID
from gpubio.runtime.compute.randomness import random_keys


def philox(counter, key):
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second % 2**32, first >> 32 ^ d ^ high, first % 2**32
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return a, b, c, d


def uniform(word):
    return (word + 0.5) / 2**32


class Step:
    """For a box with periodic or reflecting walls, or for concentric spheres."""

    def __init__(self, model, dt, step, seed=0, by_distance=False):
        self.model, self.dt, self.step, self.by_distance = model, dt, step, by_distance
        self.key = int(random_keys(seed, 0, 1)[0])
        self.rules = cell.plan(model, time=dt, dt=dt)._scheme.rules
        self.low, self.edges, self.is_periodic = model._space.low, model._space.edges, model._space.is_periodic

    def draw(self, subject, purpose):
        counter = subject % 2**32, subject >> 32, self.step % 2**32, purpose
        return philox(counter, (self.key % 2**32, (self.key ^ self.step) >> 32))

    def normals(self, name):
        first, second, angles, _ = self.draw(name, MOVE)
        radii = np.sqrt(-2 * np.log([uniform(first), uniform(second)]))
        one, other = (np.array([angles % 65536, angles >> 16]) - 32767.5) * np.pi / 32768
        return np.array([radii[0] * np.cos(one), radii[0] * np.sin(one), radii[1] * np.cos(other)])

    def moved(self, name, species, place):
        step = np.sqrt(2 * self.model.species[species].diffusion * self.dt) * self.normals(name)
        if self.model._space.radius.any():
            return self.bounced(place, step)
        x = (place + step - self.low) % (self.edges * np.where(self.is_periodic, 1, 2))
        return self.low + np.where(self.is_periodic, x, self.edges - np.abs(self.edges - x))

    def bounced(self, place, step):
        """Off every sphere, all about the origin."""
        while True:
            roots = [np.roots([step @ step, 2 * place @ step, place @ place - r**2]) for r in self.model._space.radius]
            hits = [t.real for t in np.concatenate(roots) if not t.imag and 1e-9 < t.real < 1]
            if not hits:
                return place + step
            place = place + min(hits) * step
            step = (1 - min(hits)) * (step - 2 * (step @ place) / (place @ place) * place)

    def gap(self, start, end):
        return end - start - self.is_periodic * self.edges * np.round((end - start) / self.edges)

    def priority(self, words, distance_squared):
        return distance_squared if self.by_distance else words[2] << 4 | words[3] >> 28

    def proposals(self, names, species, places):
        for i, name in enumerate(names):
            rules = [rule for rule in self.rules if rule.channel.reactants == (species[i],)]
            hazards, words = np.cumsum([0, *(rule.rate * self.dt for rule in rules)]), self.draw(name, FIRE)
            if (self.draw(name, MOVE)[3] + uniform(words[0])) / 2**32 < 1 - np.exp(-hazards[-1]):
                rule = rules[np.searchsorted(hazards, hazards[-1] * uniform(words[1])) - 1]
                yield self.priority(words, 0), rule, [i]
        distances = np.linalg.norm(self.gap(places[:, None], places), axis=2)
        widest = max((rule.radius for rule in self.rules if rule.channel.is_pair), default=0)
        for i, j in np.argwhere(np.triu(distances < widest, 1)):  # the names are in order
            words = self.draw((names[i] * 0x9E3779B97F4A7C15 + names[j]) % 2**64, MEET)
            left = (words[0] + uniform(words[1])) / 2**32
            for rule in self.rules:
                reactants = rule.channel.reactants
                if sorted(reactants) == sorted(species[[i, j]]) and distances[i, j] < rule.radius:
                    left -= rule.probability
                    if left < 0:
                        ends = [i, j] if species[i] == reactants[0] else [j, i]
                        yield self.priority(words, distances[i, j] ** 2), rule, ends
                        break

    def in_ball(self, subject, index, radius):
        words = self.draw(subject, OFFSET + index)
        z, angle = 2 * uniform(words[0]) - 1, 2 * np.pi * uniform(words[1])
        across = np.sqrt(1 - z * z)
        return radius * np.cbrt(uniform(words[2])) * np.array([across * np.cos(angle), across * np.sin(angle), z])

    def places_of(self, rule, made, subject, places):
        """For the kinds of reaction in the tests' models."""
        channel, diffusion = rule.channel, [one.diffusion for one in self.model.species]
        if len(places) == 2 and len(channel.products) == 1:
            first, second = (diffusion[species] for species in channel.reactants)
            return [places[0] + first / (first + second) * self.gap(*places)] * len(made)
        if len(places) == 2:
            return places[len(places) - len(made) :]
        if len(made) != 2 or np.isnan(rule.radius):
            return [places[0]] * len(made)
        share = diffusion[made[0]] / (diffusion[made[0]] + diffusion[made[1]])
        for attempt in range(PLACING_TRIES):
            both = places[0] + np.outer([share, share - 1], self.in_ball(subject, attempt, rule.radius))
            if (self.is_periodic | ((both > self.low) & (both < self.low + self.edges))).all():
                return both
        return [places[0]] * 2

    def after(self, particles):
        """Takes and returns a table like ``Simulation.particles``, and counts the proposals that lost."""
        names, species = particles["id"].tolist(), particles["species"].cat.codes.to_numpy()
        places = np.array(list(map(self.moved, names, species, particles[["x", "y", "z"]].to_numpy())))
        rows = {name: (kind, *place) for name, kind, place in zip(names, species, places, strict=True)}
        taken, self.losers = set(), 0
        for _, rule, ends in sorted(self.proposals(names, species, places), key=lambda proposal: proposal[0]):
            if taken.intersection(ends):
                self.losers += 1
                continue
            taken.update(ends)
            unmatched = Counter(rule.channel.products)
            for end in ends:
                unmatched[species[end]] -= 1
                if unmatched[species[end]] < 0:
                    del rows[names[end]]
            made, subject = list(unmatched.elements()), names[ends[0]]
            for index, place in enumerate(self.places_of(rule, made, subject, places[ends])):
                words = self.draw(subject, NEW_ID + index)
                rows[PRODUCT_ID | words[0] >> 2 << 32 | words[1]] = (made[index], *place)
        return pd.DataFrame.from_dict(rows, "index", columns=["species", "x", "y", "z"]).sort_index()
