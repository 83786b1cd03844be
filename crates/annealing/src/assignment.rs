//! Where each node has its copies, and what that costs. Copies may overlap, at a penalty.
//!
//! Changes are tentative until they are [committed](Assignment::commit).

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use crate::cycles;
use crate::forms::Trial;
use crate::graph::{Gap, Graph, Link, Node, Role, Stage};
use crate::grid::{Grid, Usage};
use crate::machine::{LocationId, NOWHERE};
use oa_analysis::zones::Zone;

/// Up to two copies. The second is nowhere if the first is, and otherwise differs from it.
pub type Holding = [LocationId; 2];

pub fn holding(first: LocationId, second: LocationId) -> Holding {
    if first == NOWHERE || first == second {
        [second, NOWHERE]
    } else {
        [first, second]
    }
}

/// All that the search decides.
#[derive(Clone)]
pub struct Locations {
    /// Only [`Role::Kept`] holds anything.
    pub held: SecondaryMap<Node, Holding>,
    pub operands: Vec<LocationId>,
}

/// An earlier state of something.
#[derive(Clone, Copy)]
enum Change {
    Held(Node, Holding),
    Operand(usize, LocationId),
    Arrival(Node, f32),
    Form(Stage, Option<usize>),
    Cycles(Stage, f32),
}

/// Of the moves and the forms.
#[derive(Clone, Copy, Default)]
struct Total {
    cost: f64,
    /// So many cannot be done at any cost.
    faults: i64,
}

impl Total {
    fn add(&mut self, price: f32, sign: i8) {
        if price.is_finite() {
            self.cost += f64::from(price) * f64::from(sign);
        } else {
            self.faults += i64::from(sign);
        }
    }
}

pub struct Assignment<'a> {
    pub graph: &'a Graph<'a>,
    pub at: Locations,
    pub grid: Grid,
    /// What the moves into each node cost.
    pub arrival: SecondaryMap<Node, f32>,
    /// The position of the cheapest choice that suits each stage's operands.
    pub choice: SecondaryMap<Stage, Option<usize>>,
    /// How many nodes of each stage have moves, and what their cycles and split edges cost.
    moving: SecondaryMap<Stage, u32>,
    cycles: SecondaryMap<Stage, f32>,
    /// Whether each gap's split cost was paid when it was last looked at.
    is_split: SecondaryMap<Gap, bool>,
    /// Whether a route pays a split cost even so. It may be the only one with moves there.
    pub charges_paid_splits: bool,
    total: Total,
    committed: Total,
    journal: Vec<Change>,
    /// The changes that have been committed, but may still be undone.
    trail: Option<Vec<Change>>,
    /// The nodes whose cost those have changed, unless to nothing.
    pub newly_costly: Vec<Node>,
    stale_nodes: Vec<Node>,
    stale_stages: Vec<Stage>,
    /// Among them are all the nodes that cost something.
    pub costly: Vec<Node>,
    is_listed: SecondaryMap<Node, bool>,
}

impl<'a> Assignment<'a> {
    pub fn new(graph: &'a Graph<'a>, at: Locations) -> Self {
        let mut own = Self {
            graph,
            at,
            grid: Grid::new(graph),
            arrival: SecondaryMap::new(),
            choice: SecondaryMap::new(),
            moving: SecondaryMap::new(),
            cycles: SecondaryMap::new(),
            is_split: SecondaryMap::new(),
            charges_paid_splits: false,
            trail: None,
            newly_costly: Vec::new(),
            total: Total::default(),
            committed: Total::default(),
            journal: Vec::new(),
            stale_nodes: Vec::new(),
            stale_stages: Vec::new(),
            costly: Vec::new(),
            is_listed: SecondaryMap::new(),
        };
        for stage in graph.stages.keys() {
            own.total.add(own.form_price(stage), 1);
            own.stale_stages.push(stage);
            for node in graph.nodes_at(stage) {
                own.occupy(node, 1);
                own.stale_nodes.push(node);
            }
            own.commit();
        }
        own
    }

    /// Without the penalties.
    pub fn cost(&self) -> f64 {
        self.total.cost + self.grid.saves
    }

    pub fn energy(&self) -> f64 {
        self.cost() + self.grid.penalty
    }

    pub fn faults(&self) -> i64 {
        self.total.faults
    }

    pub fn is_valid(&self) -> bool {
        self.total.faults == 0 && self.grid.conflicts == 0
    }

    /// The copies that a node passes on.
    pub fn leaving(&self, node: Node) -> Holding {
        match self.graph.nodes[node].role {
            Role::Def => [self.at.operands[self.graph.operands.of(node)[0]], NOWHERE],
            _ => self.at.held[node],
        }
    }

    /// The locations of a node's copies and operands. Some may be nowhere, or stand twice.
    pub fn needs(&self, node: Node) -> SmallVec<[LocationId; 4]> {
        let mut needs = SmallVec::from_slice(&self.at.held[node]);
        let operands = self.graph.operands.of(node).iter();
        needs.extend(operands.map(|&operand| self.at.operands[operand]));
        needs
    }

    /// What one more copy costs across a link.
    pub fn price(&self, link: &Link, from: Zone, to: Zone) -> f32 {
        let (graph, gap) = (self.graph, &self.graph.gaps[link.gap]);
        if to == graph.machine.nowhere {
            return 0.0;
        }
        let is_frozen = |zone: Zone| {
            let data = graph.task.zones.all.get(zone);
            data.is_some_and(|data| gap.frozen.forbids(data.locations[0]))
        };
        if !gap.is_open || (!gap.frozen.is_empty() && (is_frozen(from) || is_frozen(to))) {
            return f32::INFINITY;
        }
        graph.machine.route(link.kind, from, to) * gap.weight
    }

    /// The same with the split cost that it may bring.
    pub fn quote(&self, link: &Link, from: Zone, to: Zone) -> f32 {
        self.with_split_cost(link, self.price(link, from, to))
    }

    pub fn quote_supply(&self, link: &Link, from: Holding, needs: &[LocationId]) -> f32 {
        self.with_split_cost(link, self.supply(link, from, needs))
    }

    fn with_split_cost(&self, link: &Link, price: f32) -> f32 {
        let gap = &self.graph.gaps[link.gap];
        if gap.split_cost == 0
            || price == 0.0
            || (self.is_split[link.gap] && !self.charges_paid_splits)
        {
            return price;
        }
        price + gap.split_cost as f32 * gap.weight
    }

    /// What the edges into a stage cost for having any moves.
    fn split_costs(&mut self, stage: Stage) -> f32 {
        let (graph, mut total) = (self.graph, 0.0);
        for &gap in &graph.stages[stage].priced_edges {
            self.is_split[gap] = false;
        }
        if graph.stages[stage].priced_edges.is_empty() {
            return total;
        }
        for node in graph
            .nodes_at(stage)
            .filter(|&node| self.arrival[node] > 0.0)
        {
            for link in graph.sources.of(node) {
                let gap = &graph.gaps[link.gap];
                if gap.split_cost > 0
                    && !self.is_split[link.gap]
                    && self.supply(link, self.leaving(link.from), &self.at.held[node]) > 0.0
                {
                    self.is_split[link.gap] = true;
                    total += gap.split_cost as f32 * gap.weight;
                }
            }
        }
        total
    }

    /// What it costs to make the needed copies from those that cross a link, the cheapest first.
    pub fn supply(&self, link: &Link, from: Holding, needs: &[LocationId]) -> f32 {
        let machine = &self.graph.machine;
        let mut missing = SmallVec::<[(LocationId, f32); 4]>::new();
        for &at in needs {
            let is_there = at == NOWHERE
                || (from.contains(&at) && (link.shares_slot || !machine.locations[at].is_slot));
            if !is_there && missing.iter().all(|other| other.0 != at) {
                let price = |source| self.price(link, machine.zone(source), machine.zone(at));
                missing.push((at, price(from[0]).min(price(from[1]))));
            }
        }
        let mut total = 0.0;
        while !missing.is_empty() {
            let cheapest =
                (0..missing.len()).min_by(|&a, &b| missing[a].1.total_cmp(&missing[b].1));
            let (made, price) = missing.swap_remove(cheapest.unwrap_or(0));
            total += price;
            for (at, price) in &mut missing {
                *price = price.min(self.price(link, machine.zone(made), machine.zone(*at)));
            }
        }
        total
    }

    /// Adds a node's copies to the grid or, with a sign of -1, takes them off.
    pub fn occupy(&mut self, node: Node, sign: i8) {
        let (graph, held) = (self.graph, self.at.held[node]);
        let data = &graph.nodes[node];
        for at in held {
            if at != NOWHERE {
                self.grid.add(graph, data.stage, at, Usage::Kept, sign);
            }
        }
        let usage = match data.role {
            Role::Kept | Role::Dying => Usage::Use,
            Role::Def => Usage::Def,
            Role::Temp => Usage::Temp,
            Role::Undefined => return,
        };
        let operands = graph.operands.of(node);
        for (index, &operand) in operands.iter().enumerate() {
            let at = self.at.operands[operand];
            let is_there = |&earlier: &usize| self.at.operands[earlier] == at;
            if !held.contains(&at) && !operands[..index].iter().any(is_there) {
                self.grid.add(graph, data.stage, at, usage, sign);
            }
        }
    }

    /// The location at which a node overlaps another, if there is one.
    pub fn conflict_at(&self, node: Node) -> Option<LocationId> {
        let data = &self.graph.nodes[node];
        if self.grid.conflicts_at[data.stage] == 0 {
            return None;
        }
        let clashes = |at, usage| self.grid.has_conflict(self.graph, data.stage, at, usage);
        let mut held = self.at.held[node].into_iter();
        if let Some(at) = held.find(|&at| clashes(at, Usage::Kept)) {
            return Some(at);
        }
        let usage = match data.role {
            Role::Kept | Role::Dying => Usage::Use,
            Role::Def => Usage::Def,
            Role::Temp => Usage::Temp,
            Role::Undefined => return None,
        };
        let operands = self.graph.operands.of(node).iter();
        let mut operands = operands.map(|&operand| self.at.operands[operand]);
        operands.find(|&at| clashes(at, usage))
    }

    pub fn set_held(&mut self, node: Node, held: Holding) {
        let earlier = self.at.held[node];
        if earlier != held {
            self.journal.push(Change::Held(node, earlier));
            self.replace_held(node, held);
            self.mark_stale(node);
        }
    }

    pub fn set_operand(&mut self, operand: usize, at: LocationId) {
        let (node, earlier) = (self.graph.owners[operand], self.at.operands[operand]);
        if earlier != at {
            self.journal.push(Change::Operand(operand, earlier));
            self.replace_operand(operand, at);
            self.mark_stale(node);
            self.stale_stages.push(self.graph.nodes[node].stage);
        }
    }

    fn replace_held(&mut self, node: Node, held: Holding) {
        self.occupy(node, -1);
        self.at.held[node] = held;
        self.occupy(node, 1);
    }

    fn replace_operand(&mut self, operand: usize, at: LocationId) {
        let node = self.graph.owners[operand];
        self.occupy(node, -1);
        self.at.operands[operand] = at;
        self.occupy(node, 1);
    }

    fn mark_stale(&mut self, node: Node) {
        if self.stale_nodes.last() != Some(&node) {
            self.stale_nodes.push(node);
        }
        let sinks = self.graph.sinks.of(node).iter();
        self.stale_nodes.extend(sinks.map(|link| link.to));
    }

    /// Brings the costs up to date with the changes.
    pub fn settle(&mut self) {
        while let Some(stage) = self.stale_stages.pop() {
            self.choose_form(stage);
        }
        while let Some(node) = self.stale_nodes.pop() {
            let needs = self.needs(node);
            let links = self.graph.sources.of(node).iter();
            let price = links
                .map(|link| self.supply(link, self.leaving(link.from), &needs))
                .sum();
            let (stage, earlier) = (self.graph.nodes[node].stage, self.arrival[node]);
            if earlier != price {
                self.journal.push(Change::Arrival(node, earlier));
                self.total.add(earlier, -1);
                self.total.add(price, 1);
                self.replace_arrival(node, price);
            }
            let may_split = price > 0.0 && !self.graph.stages[stage].priced_edges.is_empty();
            if self.moving[stage] > 1 || self.cycles[stage] > 0.0 || may_split {
                self.stale_stages.push(stage);
            }
        }
        self.stale_stages.sort_unstable();
        self.stale_stages.dedup();
        while let Some(stage) = self.stale_stages.pop() {
            let price = cycles::price(self, stage) + self.split_costs(stage);
            let earlier = std::mem::replace(&mut self.cycles[stage], price);
            self.journal.push(Change::Cycles(stage, earlier));
            self.total.add(earlier, -1);
            self.total.add(price, 1);
        }
    }

    fn replace_arrival(&mut self, node: Node, price: f32) {
        let moving = &mut self.moving[self.graph.nodes[node].stage];
        *moving += u32::from(price > 0.0);
        *moving -= u32::from(self.arrival[node] > 0.0);
        self.arrival[node] = price;
    }

    fn choose_form(&mut self, stage: Stage) {
        let trial = Trial::new(self, stage);
        let mut choices = self.graph.choices(stage).iter();
        let choice = choices.position(|choice| trial.suits(choice));
        if choice != self.choice[stage] {
            self.journal.push(Change::Form(stage, self.choice[stage]));
            self.total.add(self.form_price(stage), -1);
            self.choice[stage] = choice;
            self.total.add(self.form_price(stage), 1);
        }
    }

    /// Beyond that of the cheapest choice.
    fn form_price(&self, stage: Stage) -> f32 {
        match self.choice[stage] {
            Some(choice) => self.choice_price(stage, choice),
            None if self.graph.stages[stage].inst.is_some() => f32::INFINITY,
            None => 0.0,
        }
    }

    pub fn choice_price(&self, stage: Stage, choice: usize) -> f32 {
        let choices = self.graph.choices(stage);
        (choices[choice].recipe.cost - choices[0].recipe.cost) as f32
            * self.graph.stages[stage].weight
    }

    /// What a node's moves cost, and its instruction's form if it is an operand.
    pub fn cost_of(&self, node: Node) -> f32 {
        if self.graph.operands.of(node).is_empty() {
            return self.arrival[node];
        }
        self.arrival[node] + self.form_price(self.graph.nodes[node].stage)
    }

    /// How many changes there are to commit.
    pub fn change_count(&self) -> usize {
        self.journal.len()
    }

    pub fn commit(&mut self) {
        self.settle();
        if let Some(trail) = &mut self.trail {
            trail.extend(&self.journal);
        }
        while let Some(change) = self.journal.pop() {
            match change {
                Change::Arrival(node, _) => self.list(node),
                Change::Form(stage, _) => {
                    for operand in self.graph.stages[stage].operands.clone() {
                        self.list(self.graph.owners[operand]);
                    }
                }
                Change::Held(..) | Change::Operand(..) | Change::Cycles(..) => {}
            }
        }
        self.committed = self.total;
    }

    fn list(&mut self, node: Node) {
        if self.cost_of(node) == 0.0 {
            return;
        }
        if self.trail.is_some() {
            self.newly_costly.push(node);
        }
        if !std::mem::replace(&mut self.is_listed[node], true) {
            self.costly.push(node);
        }
    }

    pub fn begin_trail(&mut self) {
        self.trail = Some(Vec::new());
    }

    /// Unless they are kept, undoes the commits since the trail began. Returns how many changes that
    /// has undone.
    pub fn end_trail(&mut self, is_kept: bool) -> usize {
        let trail = self.trail.take().unwrap_or_default();
        if is_kept {
            return 0;
        }
        for &change in trail.iter().rev() {
            match change {
                Change::Held(node, held) => self.set_held(node, held),
                Change::Operand(operand, at) => self.set_operand(operand, at),
                Change::Arrival(..) | Change::Form(..) | Change::Cycles(..) => {}
            }
        }
        self.commit();
        trail.len()
    }

    /// A node that costs something.
    pub fn draw_costly(&mut self, random: &mut fastrand::Rng) -> Option<Node> {
        while !self.costly.is_empty() {
            let index = random.usize(..self.costly.len());
            let node = self.costly[index];
            if self.cost_of(node) > 0.0 {
                return Some(node);
            }
            self.is_listed[self.costly.swap_remove(index)] = false;
        }
        None
    }

    pub fn roll_back(&mut self) {
        self.stale_nodes.clear();
        self.stale_stages.clear();
        while let Some(change) = self.journal.pop() {
            match change {
                Change::Held(node, held) => self.replace_held(node, held),
                Change::Operand(operand, at) => self.replace_operand(operand, at),
                Change::Arrival(node, price) => self.replace_arrival(node, price),
                Change::Cycles(stage, price) => self.cycles[stage] = price,
                Change::Form(stage, choice) => self.choice[stage] = choice,
            }
        }
        self.total = self.committed;
    }

    /// Takes on other locations, and commits them.
    pub fn restore(&mut self, other: &Locations) {
        for node in self.graph.nodes.keys() {
            self.set_held(node, other.held[node]);
        }
        for (operand, &at) in other.operands.iter().enumerate() {
            self.set_operand(operand, at);
        }
        self.commit();
    }
}
