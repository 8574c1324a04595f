"""The filters as HMMER defines them, one pair and one row at a time. Scores are in nats."""

import numpy as np

f32 = np.float32
LETTERS = "ACDEFGHIKLMNPQRSTVWY-BJZOUX*~"
MEMBERS = {"B": "DN", "J": "IL", "Z": "EQ", "O": "K", "U": "C", "X": LETTERS[:20], "-": "", "*": "", "~": ""}
MM, MI, MD, IM, II, DM, DD = range(7)


def rounded(scale, nats):
    scaled = (f32(scale) * np.asarray(nats, f32)).astype(float)
    return np.clip(np.copysign(np.floor(abs(scaled) + 0.5), scaled), -32768, 32767).astype(int)


def log32(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, float)).astype(f32)


def shifted(row, first):
    return np.append(first, row[:-1])


class Twin:
    def __init__(self, hmm, background):
        self.M = hmm.M
        self.background = np.asarray(background, f32)
        self.composition = np.asarray(hmm.composition)
        plain = log32(np.asarray(hmm.match_emissions, float)[1:] / self.background)
        self.match = np.array([self._mean(plain, self._members(letter)) for letter in LETTERS])
        given = np.asarray(hmm.transition_probabilities)
        used = [f32(1)]
        for moves in given[:-1]:
            used.append(f32(float(used[-1] * (moves[MM] + moves[MI])) + (1 - float(used[-1])) * float(moves[DM])))
        used = np.array(used[1:])
        self.entry = used / np.cumsum(used * np.arange(self.M, 0, -1, dtype=f32))[-1]
        self.moves = np.vstack([given[1:-1], np.zeros(7, f32)]).T

    def _members(self, letter):
        return [LETTERS.index(member) for member in MEMBERS.get(letter, letter)]

    def _mean(self, plain, members):
        if len(members) == 1 and LETTERS[members[0]] not in "KC":
            return plain[:, members[0]]
        if not members:
            return np.full(self.M, -np.inf, f32)
        weights = self.background[members]
        return np.cumsum(plain[:, members] * weights, axis=1)[:, -1] / np.cumsum(weights)[-1]

    def null(self, codes):
        stay = float(f32(len(codes)) / f32(len(codes) + 1))
        return len(codes) * np.log(stay) + np.log(1 - stay)

    def msv(self, codes):
        scale = f32(3 / np.log(2))
        offset = max(0, rounded(scale, self.match[:20].max()))
        costs = np.minimum(255, offset - rounded(scale, self.match))
        entry = -rounded(scale, log32(f32(2) / (f32(self.M) * f32(self.M + 1))))
        flank = -rounded(scale, log32(f32(3) / f32(len(codes) + 3)))
        row = np.zeros(self.M, int)
        done = 190 - flank - entry - 3  # HMMER's SSV shortcut counts a stretch of no cells
        for code in codes:
            row = np.maximum(shifted(row, 0), max(190, done) - flank - entry)
            row = np.maximum(0, np.minimum(255, row + offset) - costs[code])
            if row.max() + offset >= 255:
                return np.inf
            done = max(done, row.max() - 3)
        return f32(done - flank - 190) / scale - f32(3)

    def bias_null(self, codes):
        groups = [self._members(letter) for letter in LETTERS]
        odds = [self.composition[group].sum() / self.background[group].sum() if group else 1 for group in groups]
        stay = float(f32(len(codes)) / f32(len(codes) + 1))
        run = self.M / 8
        moves = np.array([[stay, 1 - stay], [1 / (run + 1), run / (run + 1)]])
        states = None
        nats = 0.0
        for code in codes:
            states = (np.array([0.999, 0.001]) if states is None else states @ moves) * [1, odds[code]]
            nats = nats + np.log(states.sum())
            states = states / states.sum()
        return nats + self.null(codes)

    def viterbi(self, codes):
        scale = f32(500 / np.log(2))
        never = -32768
        scores, entry, t = (rounded(scale, nats) for nats in (self.match, log32(self.entry), log32(self.moves)))
        t[II] = np.minimum(t[II], -1)
        flank = rounded(scale, log32(f32(3) / f32(len(codes) + 3)))
        done = never
        match = insert = delete = np.full(self.M, never)
        chain = np.append(0, np.cumsum(t[DD][1:]))
        for code in codes:
            onward = np.maximum.reduce([match + t[MM], insert + t[IM], delete + t[DM]])
            insert = np.maximum(never, np.maximum(match + t[MI], insert + t[II]))
            match = scores[code] + np.maximum(max(done, 12000) + flank + entry, shifted(onward, never))
            delete = shifted(np.maximum.accumulate(match + t[MD] - chain) + chain, never)
            if match.max() >= 32767:
                return np.inf
            done = max(done, match.max() - 500)
        return f32(done + flank - 12000) / scale - f32(3)

    def forward(self, codes):
        odds = np.exp(self.match.astype(float))
        t = self.moves.astype(float)
        leave = 3 / (len(codes) + 3)
        match = insert = delete = np.zeros(self.M)
        flank = 1.0
        done = 0.0
        nats = 0.0
        for code in codes:
            onward = match * t[MM] + insert * t[IM] + delete * t[DM]
            insert = match * t[MI] + insert * t[II]
            match = odds[code] * (shifted(onward, 0) + (flank + done) * leave * self.entry)
            chain = [0.0]
            for opened, extended in zip((match * t[MD]).tolist(), t[DD][:-1].tolist(), strict=False):
                chain.append(opened + chain[-1] * extended)
            delete = np.array(chain)
            flank = flank * (1 - leave)
            done = done * (1 - leave) + (match.sum() + delete.sum()) / 2
            size = flank + done
            match, insert, delete, flank, done = (part / size for part in (match, insert, delete, flank, done))
            nats += np.log(size)
        with np.errstate(divide="ignore"):
            return nats + np.log(done * leave)
