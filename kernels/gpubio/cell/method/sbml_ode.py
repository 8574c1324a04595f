"""The ODE of an SBML file, solved by libRoadRunner in the file's own units.

libRoadRunner gets the file as it is, but for changed rates and levels, and one kind of rule that it solves wrongly.
"""

import functools
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubio.cell.data.components import Reaction
from gpubio.cell.data.model import Model
from gpubio.cell.data.rate_laws import OPERANDS, Op, Program
from gpubio.cell.data.sbml_source import SbmlSource, Setting
from gpubio.runtime.errors import InputError, listed, quoted
from gpubio.runtime.notes import warning

# Relative and absolute tolerances, in the order in which they are tried. A few models defeat the finest.
TOLERANCES = ((1e-10, 1e-12), (1e-8, 1e-12), (1e-8, 1e-16), (1e-6, 1e-12), (1e-6, 1e-8))
MOST_STEPS = 1_000_000  # between two records. This bounds the time spent on a model that the solver cannot handle.
LEAST_STEPS = 10_000  # in a run whose formulas read the time. The solver would step over a pulse that follows a calm.
MOST_FORCED_WORK = 1_000_000  # species times those steps. This bounds the time that they cost a large model.
FEW_STEPS = 50_000  # between two records. A fine tolerance may stall at the edge of a pulse, so all try this first.
NOTICEABLE = 0.01  # of a species' peak
NEGLIGIBLE = 1e-9  # of the highest peak

_MATHML = {
    Op.NEGATE: "<apply><minus/>{}</apply>",
    Op.GAMMA: "<apply><factorial/><apply><minus/>{}<cn>1</cn></apply></apply>",
    Op.WHERE: "<piecewise><piece>{1}<apply><neq/>{0}<cn>0</cn></apply></piece><otherwise>{2}</otherwise></piecewise>",
    Op.TIME: '<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time">t</csymbol>',
    **{
        op: f"<apply><{name}/>{'{}' * OPERANDS[op]}</apply>"
        for op, name in {
            **{op: op.name.lower() for op in (Op.EXP, Op.SIN, Op.FLOOR, Op.DIVIDE, Op.POWER, Op.MIN, Op.MAX)},
            **{Op.LOG: "ln", Op.ATAN: "arctan", Op.ADD: "plus", Op.SUBTRACT: "minus", Op.MULTIPLY: "times"},
            **{Op.LESS: "lt", Op.LESS_EQUAL: "leq", Op.EQUAL: "eq"},
        }.items()
    },
}


class _Change(NamedTuple):
    """A species is given this amount at this time, both in the file's units."""

    time: float
    species: str
    amount: float


def load(text: str, name: str) -> Any:
    """Return a ``RoadRunner`` at the start of this SBML."""
    try:
        import roadrunner
    except ImportError:
        raise InputError(f"The ODE of {name} needs libRoadRunner: pip install libroadrunner") from None

    roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)  # Its failures become errors here.
    # Otherwise each id becomes an attribute, with a warning if the name is taken.
    no_attributes = roadrunner.Config.ROADRUNNER_DISABLE_PYTHON_DYNAMIC_PROPERTIES
    before = roadrunner.Config.getValue(no_attributes)
    roadrunner.Config.setValue(no_attributes, True)
    try:
        return roadrunner.RoadRunner(text)
    except (RuntimeError, ValueError) as error:
        raise InputError(f"libRoadRunner cannot run {name}: {_reason(error)}. Correct the file.") from None
    finally:
        roadrunner.Config.setValue(no_attributes, before)


def counts(model: Model, times: np.ndarray) -> np.ndarray | None:
    """Times x species: the molecules at these seconds, by the file's ODE.

    It is None if there is no file. It is also None if libRoadRunner fails or is absent, as it is on Linux for ARM, and
    the model has only the reactions of at most two molecules that ``ode.Ode`` can solve.
    """
    if not (source := model.sbml):
        return None
    try:
        return values(model, times / source.seconds, list(source.ids.values())) * [*source.molecules.values()]
    except InputError:
        orders = (sum(not model._species_named(name).clamped for name in one.reactants) for one in model.reactions)
        if model._has_dynamics or max(orders, default=0) > 2:
            raise
        return None


def values(model: Model, times: np.ndarray, ids: Sequence[str], first_try: int = 0) -> np.ndarray:
    """Times x ids, all in the file's units. A species' id gives its amount, and "[id]" its concentration."""
    source = source_of(model)
    stages = [(until / source.seconds, setting) for until, setting in source.earlier] + [(math.inf, model._setting)]
    changed = [r for r in model.reactions if any(s.rates[r.name] != source.as_read.rates[r.name] for _, s in stages)]
    text, adjustable = _with_adjustable_rates(model, changed)
    text, changes = _with_levels(text, model.name, _changes_of_level(model, stages))
    has_pulses = _may_have_pulses(source.text)
    least_steps = min(LEAST_STEPS, MOST_FORCED_WORK / max(1, len(model.species)))
    step_limits = (FEW_STEPS, MOST_STEPS) if has_pulses else (MOST_STEPS,)
    # The second solution of ``doubts`` may need the very tolerance that it would rather not repeat.
    tolerances = TOLERANCES[first_try:] + TOLERANCES[:first_try]
    for most_steps, (relative, absolute) in itertools.product(step_limits, tolerances):
        runner = load(text, model.name)
        _select(runner, ids, model.name)
        runner.integrator.relative_tolerance = relative
        runner.integrator.absolute_tolerance = absolute
        runner.integrator.maximum_num_steps = most_steps
        if has_pulses:
            runner.integrator.maximum_time_step = float(times[-1]) / least_steps
        try:
            return _run(runner, stages, adjustable, changes, times)
        except RuntimeError as error:
            failure = f"{runner.model.getTime() * source.seconds:.3g} s ({_reason(error)})"
    raise InputError(f"The ODE of {model.name} cannot be solved past {failure}. Shorten the run, or check the rates.")


def doubts(model: Model, amounts: np.ndarray, times: np.ndarray | None = None) -> list[str]:
    """Warnings about ``amounts``, a solution for every species. Given its ``times``, it is solved again to compare.

    Both are then in the file's units.
    """
    peaks = np.nan_to_num(abs(amounts), posinf=0).max(axis=0)
    noticeable = NOTICEABLE * peaks + NEGLIGIBLE * peaks.max(initial=0)
    again = amounts if times is None else values(model, times, list(source_of(model).ids.values()), first_try=1)
    reacts = np.array([not one.clamped for one in model.species], bool)
    with np.errstate(invalid="ignore"):
        findings = {
            "has no finite value for {}. Look for a division by 0.": ~np.isfinite(amounts),
            "falls below 0 for {}, which no number of molecules can follow.": (amounts < -noticeable) & reacts,
            "depends on rounding for {}: another tolerance moves it by over 1%.": abs(again - amounts) > noticeable,
        }
    return [
        warning(f"The ODE of {model.name} {finding.format(listed(names))}")
        for finding, where in findings.items()
        if (names := [one.name for one, found in zip(model.species, where.any(axis=0), strict=True) if found])
    ]


def symbols(model: Model, ids: Sequence[str]) -> list[str]:
    """What to ask of ``values`` for the values that these ids have in the file's formulas."""
    target = _document(source_of(model).text).getModel()
    return [_symbol(target, one) for one in ids]


def _symbol(target: Any, identifier: str) -> str:
    species = target.getSpecies(identifier)
    return f"[{identifier}]" if species and is_concentration(species) else identifier


def source_of(model: Model) -> SbmlSource:
    assert model.sbml is not None
    return model.sbml


def _may_have_pulses(text: str) -> bool:
    """Whether a formula reads the time, apart from triggers that do not repeat, which the solver finds by itself."""
    before, _, rest = text.partition("<listOfEvents")
    events, _, after = rest.partition("</listOfEvents>")
    repeats = re.search(r"<(floor|ceiling|rem|quotient|sin|cos|tan)\b", text)
    return "symbols/time" in (before + after + (events if repeats else ""))


def _reason(error: Exception) -> str:
    """libRoadRunner's message, without the place in its own code."""
    return re.split(r", at |; In ", " ".join(str(error).split()))[0].rstrip(". ")[:300]


def _select(runner: Any, ids: Sequence[str], name: str) -> None:
    for one in ids:
        try:
            runner.getValue(one)
        except RuntimeError:
            raise InputError(f"{name} has no quantity {quoted(one)}. Give the id that the file uses.") from None
    runner.timeCourseSelections = ["time", *ids]


def _run(
    runner: Any, stages: list[tuple[float, Setting]], adjustable: list[str], changes: list[_Change], times: np.ndarray
) -> np.ndarray:
    """Run from the file's start, since its pending events cannot be restored. ``stages`` has each setting's end."""
    rows = []
    begin = 0.0
    for end, setting in stages:
        for number, name in enumerate(adjustable):
            runner.setValue(_rate_id(number), setting.rates[name])
        for change in changes:
            if change.time == begin:
                runner.setValue(change.species, change.amount)
        end = min(end, times[-1])
        wanted = times[(times <= end) & ((times > begin) | (begin == 0))]
        stops = np.union1d(wanted, [begin, end])
        if len(stops) > 1:
            rows.append(np.array(runner.simulate(times=stops.tolist()))[np.searchsorted(stops, wanted), 1:])
        elif not begin:
            return np.tile(runner.getSelectedValues()[1:], (len(times), 1))
        begin = end
    return np.concatenate(rows)


def _changes_of_level(model: Model, stages: list[tuple[float, Setting]]) -> list[_Change]:
    source = source_of(model)
    changes = []
    begin = 0.0
    levels = source.as_read.levels
    for end, setting in stages:
        for one in model.species:
            if (one.clamped or not begin) and not math.isclose(setting.levels[one.name], levels[one.name]):
                amount = setting.levels[one.name] * model._per_nanomolar(one.name) / source.molecules[one.name]
                changes.append(_Change(begin, source.ids[one.name], amount))
        begin = end
        levels = setting.levels
    return changes


def _with_levels(text: str, name: str, changes: list[_Change]) -> tuple[str, list[_Change]]:
    """Return SBML that has the changes which events must see, and the other changes, which are quicker to set.

    libRoadRunner fires the events of the start as it loads a file, and no event when a value is set.
    """
    import libsbml

    if "rateRule" not in text and not changes:
        return text, changes
    document = _document(text).clone()
    target = document.getModel()
    resized = [one for one in target.getListOfSpecies() if _has_rate_rule_in_assigned_size(one)]
    triggers = [event.getTrigger() for event in target.getListOfEvents() if event.isSetTrigger()]
    writes_starts = resized or not all(trigger.getInitialValue() for trigger in triggers)
    written = [change for change in changes if (triggers if change.time else writes_starts)]
    if not written and not resized:
        return text, changes
    if any(not change.time for change in written):
        _fix_initial_assignments(document, name)
    for change in written:
        _write_change(target, change)
    for species in resized:
        _move_rate_rule(target, species)
    return libsbml.writeSBMLToString(document), [change for change in changes if change not in written]


def _has_rate_rule_in_assigned_size(species: Any) -> bool:
    target = species.getModel()
    has_rules = target.getRateRule(species.getId()) and target.getAssignmentRule(species.getCompartment())
    return bool(has_rules) and is_concentration(species)


def _move_rate_rule(target: Any, species: Any) -> None:
    """Let a species follow a parameter that has its rate rule.

    libRoadRunner integrates a species' amount, and leaves out the change of a size that an assignment rule sets.
    """
    own = species.getId()
    parameter = target.createParameter()
    parameter.setId(f"gpubio_level_{own}")
    parameter.setConstant(False)
    if (start := target.getInitialAssignment(own)) is None:
        start = target.createInitialAssignment()
        if species.isSetInitialAmount():
            start.setMath(_math(_level_of(species, species.getInitialAmount())))
        else:
            start.setMath(_math(_number(np.nan_to_num(species.getInitialConcentration()))))
    start.setSymbol(parameter.getId())
    for setter in (target.getRateRule(own), *(event.getEventAssignment(own) for event in target.getListOfEvents())):
        if setter is not None:
            setter.setVariable(parameter.getId())
    rule = target.createAssignmentRule()
    rule.setVariable(own)
    rule.setMath(_math(f"<ci>{parameter.getId()}</ci>"))


def _fix_initial_assignments(document: Any, name: str) -> None:
    """Put their values in their place, so that another start alters nothing else, as in the stochastic methods."""
    import libsbml

    target = document.getModel()
    if assignments := [one for one in target.getListOfInitialAssignments() if one.isSetMath()]:
        quiet = document.clone()
        quiet.getModel().getListOfEvents().clear()
        runner = load(libsbml.writeSBMLToString(quiet), name)
        for assignment in assignments:
            value = libsbml.ASTNode(libsbml.AST_REAL)
            value.setValue(float(runner.getValue(_symbol(target, assignment.getSymbol()))))
            assignment.setMath(value)


def _write_change(target: Any, change: _Change) -> None:
    species = target.getSpecies(change.species)
    if change.time:
        species.setBoundaryCondition(True)
        species.setConstant(False)
        event = target.createEvent()
        event.setUseValuesFromTriggerTime(True)
        trigger = event.createTrigger()
        trigger.setInitialValue(True)
        trigger.setPersistent(True)
        trigger.setMath(_math(f"<apply><gt/>{_MATHML[Op.TIME]}{_number(change.time)}</apply>"))
        assignment = event.createEventAssignment()
        assignment.setVariable(change.species)
    else:
        assignment = target.getInitialAssignment(change.species) or target.createInitialAssignment()
        assignment.setSymbol(change.species)
    assignment.setMath(_math(_level_of(species, change.amount)))


def _level_of(species: Any, amount: float) -> str:
    """The MathML of the value that a species' symbol has at this amount."""
    if not is_concentration(species):
        return _number(amount)
    return f"<apply><divide/>{_number(amount)}<ci>{species.getCompartment()}</ci></apply>"


def _math(content: str) -> Any:
    import libsbml

    return libsbml.readMathMLFromString(f'<math xmlns="http://www.w3.org/1998/Math/MathML">{content}</math>')


def _rate_id(number: int) -> str:
    return f"gpubio_rate_{number}"


def _with_adjustable_rates(model: Model, changed: list[Reaction]) -> tuple[str, list[str]]:
    """Return SBML in which some one-way reactions have a parameter for their rate, and the names of those."""
    source = source_of(model)
    if not changed:
        return source.text, []
    import libsbml

    document = _document(source.text).clone()
    target = document.getModel()
    adjustable: list[str] = []
    for identifier in dict.fromkeys(reaction.name.partition(" ")[0] for reaction in changed):
        parts = [reaction for reaction in model.reactions if reaction.name.partition(" ")[0] == identifier]
        law = target.getReaction(identifier).getKineticLaw()
        terms = []
        for part in parts:
            parameter = target.createParameter()
            parameter.setId(_rate_id(len(adjustable)))
            parameter.setValue(source.as_read.rates[part.name])
            parameter.setConstant(True)
            adjustable.append(part.name)
            if len(parts) == 1 and parameter.getValue():
                whole = re.sub(r"<\?xml.*?>|</?math\b[^>]*>| sbml:units=\S+\"", "", _written(law.getMath()))
                per_rate = _times(_number(1 / parameter.getValue()), whole)
            else:
                per_rate = _mathml(_per_rate(model, part), model, target)
                for local in (law.getListOfLocalParameters(), law.getListOfParameters()):
                    local.clear()  # They could hide a species.
            terms.append(_times(f"<ci>{parameter.getId()}</ci>", per_rate))
        law.setMath(_math(f"<apply><plus/>{''.join(terms)}</apply>"))
    return libsbml.writeSBMLToString(document), adjustable


@functools.lru_cache(maxsize=2)
def _document(text: str) -> Any:
    import libsbml

    return libsbml.readSBMLFromString(text)


def _written(node: Any) -> str:
    import libsbml

    return libsbml.writeMathMLToString(node)


def _per_rate(model: Model, reaction: Reaction) -> Program:
    """What a one-way reaction with a rate of 1 adds to the law of the file's reaction."""
    source = source_of(model)
    identifier, _, ending = reaction.name.partition(" ")
    scale = (-1 if ending.startswith("reverse") else 1) * source.seconds / source.events[identifier]
    if reaction.law:
        scale *= model._per_nanomolar((reaction.reactants + reaction.products)[0])
        return [*model._program(reaction.law), (Op.NUMBER, scale), (Op.MULTIPLY, 0.0)]
    scale *= model.volume * math.prod(model._per_nanomolar(name) / model.volume for name in reaction.reactants)
    return model._program(" * ".join([repr(float(scale)), *(f"[{name}]" for name in reaction.reactants)]))


def _mathml(program: Program, model: Model, target: Any) -> str:
    """A program in nM and seconds, as MathML in the symbols of the libSBML model ``target``."""
    source = source_of(model)
    stack: list[str] = []
    for op, value in program:
        if taken := OPERANDS[op]:
            stack[-taken:] = [_MATHML[op].format(*stack[-taken:])]
        elif op == Op.SPECIES:
            name = model.species[int(value)].name
            species = target.getSpecies(source.ids[name])
            factors = [_number(source.molecules[name] / model._per_nanomolar(name)), f"<ci>{species.getId()}</ci>"]
            if is_concentration(species):
                factors.append(f"<ci>{species.getCompartment()}</ci>")
            stack.append(_times(*factors))
        elif op == Op.VARIABLE:
            stack.append(f"<ci>{model.variables[int(value)].name}</ci>")
        else:
            stack.append(_times(_number(source.seconds), _MATHML[op]) if op == Op.TIME else _number(value))
    return stack[0]


def is_concentration(species: Any) -> bool:
    """Whether the symbol of a libSBML species stands for its amount over the size of its compartment."""
    compartment = species.getModel().getCompartment(species.getCompartment())
    is_point = compartment is not None and compartment.getSpatialDimensionsAsDouble() == 0
    return not species.getHasOnlySubstanceUnits() and not is_point


def _number(value: float) -> str:
    return f"<cn>{float(value)!r}</cn>"


def _times(*factors: str) -> str:
    return f"<apply><times/>{''.join(factors)}</apply>"
