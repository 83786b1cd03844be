//! The best answer over all orders so far, to which the search of each order reports.

use std::sync::Arc;

use oa_analysis::Knowledge;
use oa_checker::replay_under;
use oa_core::allocation::Allocation;
use oa_core::cost::Cost;
use oa_core::format::Diagnostic;
use oa_core::instance::Instance;
use oa_core::problem::Problem;
use oa_core::status::Status;
use oa_solution::Solution;

use crate::driver::answer::WITHIN_GAP;
use crate::driver::{Driver, Observer, STOPPED, TOO_LARGE};
use crate::orders::improve::restore;
use crate::orders::{self, Dependences, Order, Permutation};

const NO_EFFECTS: &str =
    "no op of the program has `effects`, so each is a barrier; `import --reorder` writes them";

/// A lower bound. `None` says that there is no allocation.
pub type Bound = Option<Cost>;

pub fn bound_of(solution: &Solution) -> Bound {
    (solution.status != Status::Infeasible).then(|| solution.lower_bound.unwrap_or_default())
}

/// What is done with the search of one order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It wins if it is cheaper.
    Rival,
    /// It also wins if it costs the same.
    Nearer,
    /// Its bound holds for all orders.
    Only,
}

pub struct Best<'a, 'o> {
    driver: Driver<'a>,
    /// Its status and its bound hold for all orders.
    solution: Solution,
    /// Whether the search that found the allocation has nothing more to give.
    is_exhausted: bool,
    pub is_too_large: bool,
    /// What the given order came to, as a note.
    baseline: Option<String>,
    /// Of an order whose cost is past the limit. It matters only if no order has an answer.
    refusal: Option<Diagnostic>,
    observer: Observer<'o>,
}

impl<'a, 'o> Best<'a, 'o> {
    pub fn new(
        driver: Driver<'a>,
        problem: &Problem,
        start: Option<Allocation>,
        observer: Observer<'o>,
    ) -> Self {
        let mut own = Self {
            driver,
            solution: driver.solution_of_start(problem, start),
            is_exhausted: false,
            is_too_large: false,
            baseline: None,
            refusal: None,
            observer,
        };
        if driver.proves() {
            own.raise(Some(driver.instance.unavoidable_cost()));
        }
        own.publish();
        own
    }

    pub fn cost(&self) -> Option<Cost> {
        self.solution.cost
    }

    pub fn is_optimal(&self) -> bool {
        self.solution.status == Status::Optimal
    }

    /// Whether what has this bound cannot be cheaper.
    pub fn rules_out(&self, bound: Bound) -> bool {
        bound.is_none_or(|bound| self.cost().is_some_and(|cost| bound >= cost))
    }

    /// The allocation's, or else the given one.
    pub fn order(&self) -> Order {
        let program = &self.driver.instance.program;
        match &self.solution.allocation {
            Some(allocation) => orders::of(program, allocation),
            None => orders::given(program),
        }
    }

    /// The allocation's order, if more search of that could pay.
    pub fn open_order(&self) -> Option<Order> {
        (self.cost().is_some() && !self.is_exhausted).then(|| self.order())
    }

    pub fn is_over(&self) -> bool {
        self.is_content() || self.is_stopped() || self.solution.status == Status::Infeasible
    }

    fn is_stopped(&self) -> bool {
        let budget = self.driver.budget;
        self.is_too_large || budget.is_spent() || budget.internal_error().is_some()
    }

    fn is_content(&self) -> bool {
        let accepted = self.driver.options.gap;
        self.solution.gap().is_some_and(|gap| gap <= accepted)
    }

    /// `driver` has the restricted instance. Returns a bound for the order.
    pub fn solve(&mut self, driver: Driver, dependences: &Dependences, order: &Order) -> Bound {
        bound_of(&self.search(driver, dependences, order, Standing::Rival))
    }

    pub fn solve_nearer(&mut self, driver: Driver, dependences: &Dependences, order: &Order) {
        self.search(driver, dependences, order, Standing::Nearer);
    }

    pub fn solve_only_order(&mut self, driver: Driver, dependences: &Dependences) {
        let mut notes = self
            .search(driver, dependences, &dependences.given, Standing::Only)
            .notes;
        notes.retain(|own| ![STOPPED, TOO_LARGE, WITHIN_GAP].contains(&own.as_str()));
        self.solution.notes = notes;
    }

    /// Returns a solution of the permuted program.
    fn search(
        &mut self,
        driver: Driver,
        dependences: &Dependences,
        order: &Order,
        standing: Standing,
    ) -> Solution {
        let (restricted, problem) = (driver.instance, &Problem::default());
        let permutation = Permutation::new(&restricted.program, order);
        let program = permutation.program(&restricted.program);
        let instance = &orders::variant(restricted, restricted.target.clone(), program);
        let is_own = self.order() == *order;
        let start = self.solution.allocation.as_deref().filter(|_| is_own);
        let start = start.map(|own| permutation.apply(own.clone()));
        let slack = Cost::from_thousandths((standing == Standing::Nearer).into());
        let cutoff = self.cost().filter(|_| !is_own).map(|cost| cost + slack);
        let (mut to_beat, mut has_won) = (cutoff.or(self.cost()), false);
        let mut learn = |solution: &Solution| {
            if let Some((allocation, cost)) = solution.allocation.as_deref().zip(solution.cost)
                && to_beat.is_none_or(|best| cost < best)
            {
                (to_beat, has_won) = (Some(cost), true);
                let mut allocation = permutation.undo(&restricted.program, allocation.clone());
                restore(restricted, dependences, &mut allocation);
                self.adopt(driver, allocation);
            }
            if standing == Standing::Only {
                self.raise(bound_of(solution));
            }
        };
        let own = Driver {
            instance,
            cutoff,
            ..driver
        };
        let solution = match own.allocate_in_order(problem, start, &mut learn) {
            Ok(solution) => solution,
            Err(refusal) => {
                self.refusal = Some(refusal);
                return own.solution_of_start(problem, None);
            }
        };
        learn(&solution);
        if is_own
            && *order == dependences.given
            && let Some(cost) = solution.cost
        {
            self.baseline = Some(match solution.status {
                Status::Optimal => format!("the optimum of the given order is {cost}"),
                _ => format!("the best found for the given order costs {cost}"),
            });
        }
        if is_own || has_won {
            self.is_exhausted = driver.proves() && !solution.notes.iter().any(|own| own == STOPPED);
        }
        self.is_too_large |= solution.notes.iter().any(|note| note == TOO_LARGE);
        if self.solution.allocation.is_none() {
            self.solution.unsupported = solution.unsupported.clone();
        }
        solution
    }

    fn adopt(&mut self, driver: Driver, allocation: Allocation) {
        let (instance, best) = (driver.instance, &mut self.solution);
        match replay_under(
            &best.problem,
            &instance.target,
            &instance.program,
            &allocation,
        ) {
            Ok(breakdown) => {
                best.cost = Some(breakdown.total());
                (best.allocation, best.unsupported) = (Some(Arc::new(allocation)), None);
                self.publish();
            }
            Err(fault) => driver.budget.report(format!(
                "the checker rejected a reordered allocation: {fault}"
            )),
        }
    }

    /// The bound holds for all orders.
    pub fn raise(&mut self, bound: Bound) {
        let known = self.solution.lower_bound;
        let raised = bound.zip(known).map(|(new, known)| new.max(known));
        if raised != known {
            self.solution.lower_bound = raised;
            self.publish();
        }
    }

    fn publish(&mut self) {
        let Solution {
            cost, lower_bound, ..
        } = self.solution;
        if cost.is_some() && lower_bound.is_none_or(|bound| Some(bound) > cost) {
            let error = "an allocation refuted the bound over all orders";
            self.driver.budget.report(error.into());
        }
        let known = Knowledge {
            best: cost.zip(self.solution.allocation.clone()),
            lower_bound: lower_bound.unwrap_or_default(),
            is_infeasible: lower_bound.is_none(),
            ..Knowledge::default()
        };
        self.solution.status = known.status();
        self.show();
    }

    fn show(&mut self) {
        let mut so_far = self.solution.clone();
        if matches!(so_far.status, Status::Feasible | Status::Unknown) {
            so_far.notes.push(STOPPED.into());
        }
        (self.observer)(&so_far);
    }

    pub fn conclude(mut self) -> Result<Solution, Diagnostic> {
        let note = match self.solution.status {
            Status::Unknown if let Some(refusal) = self.refusal.take() => return Err(refusal),
            Status::Optimal | Status::Infeasible => None,
            _ if self.is_content() => Some(WITHIN_GAP),
            _ if self.is_too_large => Some(TOO_LARGE),
            _ => self.is_stopped().then_some(STOPPED),
        };
        self.solution.notes.extend(note.map(String::from));
        let Instance {
            target, program, ..
        } = self.driver.instance;
        let mut ops = program.insts.values().map(|inst| &target.ops[inst.op]);
        if ops.all(|op| op.pure || op.effects.is_none()) {
            self.solution.notes.push(NO_EFFECTS.into());
        }
        if self
            .solution
            .allocation
            .as_ref()
            .is_some_and(|own| !own.orders.is_empty())
        {
            self.solution.notes.extend(self.baseline);
        }
        Ok(self.solution)
    }
}
