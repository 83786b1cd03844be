"""`rival.py NAME MODEL` solves an exported model with another solver. It runs alone, in the rivals' Python.

It prints one line of JSON when the model is loaded, and another when it is solved. Its parent keeps the time limit.
The solvers are imported by name, because highspy and ortools clash in one process and the type checker has neither.
"""

import json
import math
import signal
import sys
import time
from collections.abc import Callable
from importlib import import_module

# Every exported cost is a whole number of these parts, and a WCNF weight is that number.
PARTS = 2000
# Gives the optimum in parts, or None if there is no solution.
Solve = Callable[[], int | None]


def highs(path: str) -> Solve:
    highspy = import_module("highspy")
    solver = highspy.Highs()
    for option, value in {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": 0.0}.items():
        assert solver.setOptionValue(option, value) == highspy.HighsStatus.kOk, option
    assert solver.readModel(path) != highspy.HighsStatus.kError

    def solve() -> int | None:
        solver.run()
        if solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            return None
        assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal, solver.getModelStatus()
        return whole(solver.getObjectiveValue() * PARTS, tolerance=0.5)

    return solve


def cp_sat(path: str) -> Solve:
    """Restates the MPS file in CP-SAT's own integer form, which its MIP front end would reach only by scaling."""
    cp_model = import_module("ortools.sat.python.cp_model")
    source = import_module("ortools.linear_solver.python.model_builder_helper").ModelBuilderHelper()
    assert source.import_from_mps_file(path)
    model = cp_model.CpModel()
    proto = model.proto

    def domain(low: float, high: float) -> list[int]:
        return [
            cp_model.INT_MIN if math.isinf(low) else whole(low),
            cp_model.INT_MAX if math.isinf(high) else whole(high),
        ]

    for var in range(source.num_variables()):
        assert source.var_is_integral(var)
        proto.variables.add().domain.extend(domain(source.var_lower_bound(var), source.var_upper_bound(var)))
        if cost := source.var_objective_coefficient(var):
            proto.objective.vars.append(var)
            proto.objective.coeffs.append(whole(cost * PARTS))
    for row in range(source.num_constraints()):
        linear = proto.constraints.add().linear
        linear.vars.extend(source.constraint_var_indices(row))
        linear.coeffs.extend([whole(factor) for factor in source.constraint_coefficients(row)])
        linear.domain.extend(domain(source.constraint_lower_bound(row), source.constraint_upper_bound(row)))
    offset = whole(source.objective_offset() * PARTS)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 2
    solver.parameters.absolute_gap_limit = solver.parameters.relative_gap_limit = 0
    solver.parameters.catch_sigint_signal = False

    def solve() -> int | None:
        status = solver.solve(model)
        if status == cp_model.INFEASIBLE:
            return None
        assert status == cp_model.OPTIMAL, status
        return whole(solver.objective_value) + offset

    return solve


def rc2(path: str) -> Solve:
    """As `rc2.py --comp b`, the RC2-B of the MaxSAT Evaluation 2018, which stratifies unless all weights are equal."""
    module = import_module("pysat.examples.rc2")
    formula = import_module("pysat.formula").WCNF(from_file=path)
    options = {"solver": "g3", "adapt": True, "exhaust": True, "minz": True, "trim": 0}
    is_weighted = len(set(formula.wght)) > 1
    solver = module.RC2Stratified(formula, blo="div", **options) if is_weighted else module.RC2(formula, **options)
    return lambda: None if solver.compute() is None else int(solver.cost)


def whole(value: float, tolerance: float = 1e-3) -> int:
    assert abs(value - round(value)) <= tolerance, value
    return round(value)


def main() -> None:
    # Python would hold Ctrl-C back until the solver returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    name, path = sys.argv[1:]
    solve = {"highs": highs, "cp-sat": cp_sat, "rc2": rc2}[name](path)
    print(json.dumps("loaded"), flush=True)
    start = time.perf_counter()
    parts = solve()
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "optimum": "Infinity" if parts is None else str(parts / PARTS)}), flush=True)


if __name__ == "__main__":
    main()
