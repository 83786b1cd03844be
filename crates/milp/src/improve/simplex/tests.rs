//! An optimum proves itself: its point keeps every row, and weighs what its multipliers say.

use fastrand::Rng;
use itertools::Itertools;

use super::*;

struct Problem {
    domains: PrimaryMap<Var, Domain>,
    weights: PrimaryMap<Var, f64>,
    rows: Vec<(Vec<Term>, i64)>,
}

impl Problem {
    fn new(count: usize, random: &mut Rng) -> (Self, Simplex) {
        let problem = Self {
            domains: (0..count)
                .map(|_| Domain::new(0, random.u32(1..4)))
                .collect(),
            weights: (0..count).map(|_| 0.01 + 9.0 * random.f64()).collect(),
            rows: Vec::new(),
        };
        let simplex = problem.empty_simplex();
        (problem, simplex)
    }

    fn empty_simplex(&self) -> Simplex {
        let most = self.domains.values().map(|domain| domain.most);
        Simplex::new(most, self.weights.clone())
    }

    /// Most rows join neighbours, as a flow does. The point with all ones keeps each.
    fn add_row(&mut self, simplex: &mut Simplex, random: &mut Rng) {
        let (count, first) = (self.domains.len(), random.usize(..self.domains.len()));
        let (length, reach) = if random.u8(..10) == 0 {
            (12, count)
        } else {
            (3, 6)
        };
        let vars = (0..length).map(|_| Var::new((first + random.usize(..reach)) % count));
        let vars = vars.unique().collect_vec();
        let factor = |var| (var, [-1, -1, -1, 1, 1, -2, 3][random.usize(..7)]);
        let terms = vars.into_iter().map(factor).collect_vec();
        let limit = terms.iter().map(|term| i64::from(term.1)).sum::<i64>() + random.i64(0..2);
        add_to(simplex, &terms, limit);
        self.rows.push((terms, limit));
    }

    /// `scale × w·x + y·(Ax − b)` at its least.
    fn bound(&self, scale: f64, multipliers: impl IntoIterator<Item = (Equation, f64)>) -> f64 {
        let mut reduced: Vec<f64> = self.weights.values().map(|own| scale * own).collect();
        let mut bound = 0.0;
        for (row, multiplier) in multipliers.into_iter().filter(|own| own.1 > 0.0) {
            let (terms, limit) = &self.rows[row.index()];
            bound -= multiplier * *limit as f64;
            for &(var, factor) in terms {
                reduced[var.index()] += multiplier * f64::from(factor);
            }
        }
        let least = |(own, domain): (f64, &Domain)| {
            (own * f64::from(domain.least)).min(own * f64::from(domain.most))
        };
        let ends = reduced.into_iter().zip(self.domains.values());
        bound + ends.map(least).sum::<f64>()
    }

    fn solve_and_confirm(&self, simplex: &mut Simplex) -> Ending {
        let ending = simplex.solve(f64::INFINITY, &Budget::default()).unwrap();
        if ending == Ending::Infeasible {
            assert!(self.bound(0.0, simplex.ray()) > 0.0);
            return ending;
        }
        assert_eq!(ending, Ending::Optimal);
        let point = simplex.point();
        for (terms, limit) in &self.rows {
            assert!(crate::improve::lp::total(terms, &point) < *limit as f64 + 1e-5);
        }
        for (var, domain) in &self.domains {
            let ends = f64::from(domain.least) - 1e-5..f64::from(domain.most) + 1e-5;
            assert!(ends.contains(&point[var]));
        }
        let weight: f64 = point.iter().map(|(var, own)| own * self.weights[var]).sum();
        let bound = self.bound(1.0, simplex.multipliers(&self.weights));
        assert!((weight - bound).abs() < 1e-4, "{weight} {bound}");
        assert!((weight - simplex.objective()).abs() < 1e-4);
        ending
    }
}

fn add_to(simplex: &mut Simplex, terms: &[Term], limit: i64) {
    let least = terms.iter().map(|term| 3 * i64::from(term.1.min(0)));
    simplex.add_row(terms, least.sum(), limit);
}

#[test]
fn it_goes_on_to_the_optimum_after_new_rows_and_domains() {
    let (mut random, mut infeasible) = (Rng::with_seed(1), 0);
    for count in [3, 8, 30, 100, 600].repeat(8) {
        let (mut problem, mut simplex) = Problem::new(count, &mut random);
        let whole = problem.domains.clone();
        for _ in 0..4 {
            for _ in 0..count {
                problem.add_row(&mut simplex, &mut random);
            }
            assert_eq!(problem.solve_and_confirm(&mut simplex), Ending::Optimal);
            let vars = [(); 4].map(|()| Var::new(random.usize(..count)));
            for var in vars {
                problem.domains[var] = Domain::only(random.u32(..=whole[var].most));
                simplex.set_domain(var, problem.domains[var]);
                let ending = problem.solve_and_confirm(&mut simplex);
                infeasible += usize::from(ending == Ending::Infeasible);
            }
            problem.domains.clone_from(&whole);
            for var in vars {
                simplex.set_domain(var, whole[var]);
            }
        }
    }
    assert!(infeasible > 50, "{infeasible}");
}

#[test]
fn any_variables_and_rows_will_do_as_a_start() {
    let mut random = Rng::with_seed(2);
    for count in [3, 8, 30, 200].repeat(20) {
        let (mut problem, mut simplex) = Problem::new(count, &mut random);
        for _ in 0..2 * count {
            problem.add_row(&mut simplex, &mut random);
        }
        let basic = problem.domains.keys().filter(|_| random.bool());
        let basic = basic.collect_vec();
        let tight = (0..2 * count).filter(|_| random.u8(..4) == 0);
        simplex.start_from(&basic, &tight.map(Equation::new).collect_vec());
        assert_eq!(problem.solve_and_confirm(&mut simplex), Ending::Optimal);

        // From its own optimum there is nothing to do.
        let mut again = problem.empty_simplex();
        for (terms, limit) in &problem.rows {
            add_to(&mut again, terms, *limit);
        }
        let basic = problem.domains.keys().filter(|&var| simplex.is_basic(var));
        let tight = (0..2 * count).map(Equation::new);
        let tight = tight.filter(|&row| simplex.is_tight(row));
        again.start_from(&basic.collect_vec(), &tight.collect_vec());
        assert!((again.objective() - simplex.objective()).abs() < 1e-4);
    }
}
