//! Which declarations end up in which contract's bytecode, read from solc's AST.
//!
//! It errs towards "reached": that costs a build, while the opposite would skip a check.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
};

use gaswise_verifier::ContractId;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Deployable,
    Abstract,
    Library,
    Interface,
}

#[derive(Debug)]
pub struct Contract {
    pub id: ContractId,
    pub kind: Kind,
    pub span: Range<usize>,
    /// Itself first, as AST ids.
    bases: Vec<i64>,
    members: Range<usize>,
}

/// A declaration in a contract or at the top of a file.
#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub file: String,
    pub span: Range<usize>,
    owner: Option<usize>,
    /// A function, a modifier or a variable, as opposed to a type or a constant.
    belongs_to_owner: bool,
    /// A function or a modifier.
    pub is_code: bool,
    /// Callers or the deployment start here.
    is_entry: bool,
    is_public: bool,
    /// Name and parameter types, for a public function that may change state.
    signature: Option<String>,
    references: BTreeSet<i64>,
    creates: BTreeSet<i64>,
}

/// What one deployed contract is made of.
#[derive(Debug, Default)]
pub struct Reach {
    /// Its own members, and those of the libraries that it uses.
    pub own: BTreeSet<usize>,
    /// With those of the contracts that it creates.
    pub all: BTreeSet<usize>,
    /// Itself, and the contracts that it creates.
    pub deployed: BTreeSet<usize>,
    pub linked: BTreeSet<usize>,
}

#[derive(Debug, Default)]
pub struct Graph {
    pub contracts: Vec<Contract>,
    pub members: Vec<Member>,
    contract_by_id: HashMap<i64, usize>,
    member_by_id: HashMap<i64, usize>,
}

fn list(node: &Value) -> &[Value] {
    node.as_array().map_or(&[], Vec::as_slice)
}

fn text<'a>(node: &'a Value, field: &str) -> &'a str {
    node[field].as_str().unwrap_or_default()
}

fn span(node: &Value) -> Range<usize> {
    let mut numbers = text(node, "src").split(':').map(|part| part.parse().unwrap_or(0));
    let start = numbers.next().unwrap_or(0);
    start..start + numbers.next().unwrap_or(0)
}

impl Graph {
    /// From the `sources` of solc's output.
    pub fn new(sources: &Value) -> Self {
        let mut graph = Self::default();
        for (file, source) in sources.as_object().into_iter().flatten() {
            for node in list(&source["ast"]["nodes"]) {
                match text(node, "nodeType") {
                    "ContractDefinition" => graph.add_contract(file, node),
                    "PragmaDirective" | "ImportDirective" => {}
                    _ => graph.add_member(file, node, None),
                }
            }
        }
        graph
    }

    fn add_contract(&mut self, file: &str, node: &Value) {
        let (index, first) = (self.contracts.len(), self.members.len());
        let members = list(&node["nodes"]);
        for member in members.iter().chain(list(&node["baseContracts"])) {
            self.add_member(file, member, Some(index));
        }
        let hidden = |m: &Value| m["kind"] == "constructor" && m["visibility"] == "internal";
        let kind = match text(node, "contractKind") {
            "library" => Kind::Library,
            "interface" => Kind::Interface,
            _ if node["abstract"] == true || node["fullyImplemented"] == false => Kind::Abstract,
            _ if members.iter().any(hidden) => Kind::Abstract,
            _ => Kind::Deployable,
        };
        self.contract_by_id.extend(node["id"].as_i64().map(|id| (id, index)));
        self.contracts.push(Contract {
            id: ContractId::new(file, text(node, "name")),
            kind,
            span: span(node),
            bases: list(&node["linearizedBaseContracts"])
                .iter()
                .filter_map(Value::as_i64)
                .collect(),
            members: first..self.members.len(),
        });
    }

    fn add_member(&mut self, file: &str, node: &Value, owner: Option<usize>) {
        let node_type = text(node, "nodeType");
        let is_public = matches!(text(node, "visibility"), "public" | "external");
        let is_function = node_type == "FunctionDefinition";
        let is_code = is_function || node_type == "ModifierDefinition";
        let is_variable = node_type == "VariableDeclaration";
        let name = text(node, "name");
        let writes = matches!(text(node, "stateMutability"), "nonpayable" | "payable");
        let signature = (is_function && is_public && writes && !name.is_empty()).then(|| {
            let types = list(&node["parameters"]["parameters"]).iter();
            let types = types
                .map(|parameter| text(&parameter["typeName"]["typeDescriptions"], "typeString"));
            format!("{name}({})", types.collect::<Vec<_>>().join(","))
        });
        let mut member = Member {
            name: if name.is_empty() { text(node, "kind") } else { name }.to_owned(),
            file: file.to_owned(),
            span: span(node),
            owner,
            belongs_to_owner: is_code || (is_variable && node["constant"] != true),
            is_code,
            is_entry: (is_function && (is_public || node["kind"] == "constructor"))
                || is_variable
                || node_type == "InheritanceSpecifier",
            is_public: is_function && is_public,
            signature,
            references: BTreeSet::new(),
            creates: BTreeSet::new(),
        };
        member.collect(node, false);
        self.member_by_id.extend(node["id"].as_i64().map(|id| (id, self.members.len())));
        self.members.push(member);
    }

    /// A contract and its ancestors.
    pub fn bases(&self, contract: usize) -> impl Iterator<Item = usize> {
        self.contracts[contract].bases.iter().filter_map(|id| self.contract_by_id.get(id).copied())
    }

    fn inherited(&self, contract: usize) -> impl Iterator<Item = usize> {
        self.bases(contract).flat_map(|base| self.contracts[base].members.clone())
    }

    pub fn entries(&self, contract: usize) -> impl Iterator<Item = usize> {
        self.inherited(contract).filter(|&member| self.members[member].is_entry)
    }

    pub fn state_changing_functions(&self, contract: usize) -> usize {
        let signatures =
            self.inherited(contract).filter_map(|m| self.members[m].signature.as_ref());
        signatures.collect::<BTreeSet<_>>().len()
    }

    /// Whether it is a Foundry or DappTools test or script.
    pub fn is_test(&self, contract: usize) -> bool {
        self.inherited(contract).any(|m| matches!(&*self.members[m].name, "IS_TEST" | "IS_SCRIPT"))
    }

    /// The members that `contract` may run or use, starting from some of its own.
    pub fn closure(&self, contract: usize, from: impl Iterator<Item = usize>) -> BTreeSet<usize> {
        let bases: BTreeSet<usize> = self.bases(contract).collect();
        let mut namesakes: HashMap<&str, Vec<usize>> = HashMap::new();
        for member in self.inherited(contract).filter(|&m| self.members[m].belongs_to_owner) {
            namesakes.entry(&self.members[member].name).or_default().push(member);
        }
        let mut reached = BTreeSet::new();
        let mut pending: Vec<usize> = from.collect();
        while let Some(index) = pending.pop() {
            if !reached.insert(index) {
                continue;
            }
            let member = &self.members[index];
            if member.owner.is_some_and(|owner| bases.contains(&owner)) {
                // Any of them may be the override that runs.
                pending.extend(namesakes.remove(member.name.as_str()).unwrap_or_default());
            }
            let targets = member.references.iter().filter_map(|id| self.member_by_id.get(id));
            pending.extend(targets.filter(|&&target| {
                let Member { owner, belongs_to_owner, .. } = &self.members[target];
                let here =
                    |owner| bases.contains(&owner) || self.contracts[owner].kind == Kind::Library;
                !belongs_to_owner || owner.is_none_or(here)
            }));
        }
        reached
    }

    pub fn reach(&self, contract: usize) -> Reach {
        let mut reach = Reach::default();
        let mut pending = vec![contract];
        while let Some(next) = pending.pop() {
            if !reach.deployed.insert(next) {
                continue;
            }
            let members = self.closure(next, self.entries(next));
            for member in members.iter().map(|&member| &self.members[member]) {
                pending.extend(member.creates.iter().filter_map(|id| self.contract_by_id.get(id)));
                let library = member.owner.filter(|&o| self.contracts[o].kind == Kind::Library);
                reach.linked.extend(library.filter(|_| member.is_public));
            }
            reach.all.extend(&members);
            if next == contract {
                reach.own = members;
            }
        }
        // A linked library is deployed whole, with whatever it links in turn.
        let mut libraries: Vec<usize> = reach.linked.iter().copied().collect();
        while let Some(library) = libraries.pop() {
            for member in self.closure(library, self.entries(library)) {
                let Member { owner, is_public, .. } = self.members[member];
                libraries.extend(owner.filter(|&owner| is_public && reach.linked.insert(owner)));
            }
        }
        reach
    }

    /// The members that an edit changes. One between members counts for its whole contract.
    pub fn touched(&self, file: &str, range: &Range<usize>) -> Vec<usize> {
        let meets = |span: &Range<usize>| span.start <= range.end && range.start <= span.end;
        let inside = |m: &usize| self.members[*m].file == file && meets(&self.members[*m].span);
        let members: Vec<usize> = (0..self.members.len()).filter(inside).collect();
        if !members.is_empty() {
            return members;
        }
        let around = self.contracts.iter().filter(|c| c.id.file == file && meets(&c.span));
        around.flat_map(|contract| contract.members.clone()).collect()
    }

    /// Whether a contract's code is a part of what `reach` deploys.
    pub fn is_part(&self, contract: usize, reach: &Reach) -> bool {
        reach.all.range(self.contracts[contract].members.clone()).next().is_some()
            || reach.deployed.iter().any(|&deployed| self.bases(deployed).any(|b| b == contract))
    }
}

impl Member {
    fn collect(&mut self, node: &Value, creating: bool) {
        match node {
            Value::Array(items) => items.iter().for_each(|item| self.collect(item, creating)),
            Value::Object(fields) => {
                let creating = creating
                    || matches!(text(node, "memberName"), "creationCode" | "runtimeCode")
                    || (node["nodeType"] == "NewExpression"
                        && node["typeName"]["nodeType"] != "ArrayTypeName");
                // The last two are a user-defined operator, and a name in assembly.
                for field in ["referencedDeclaration", "function", "declaration"] {
                    let id = node[field].as_i64();
                    self.references.extend(id);
                    self.creates.extend(id.filter(|_| creating));
                }
                fields.values().for_each(|child| self.collect(child, creating));
            }
            _ => {}
        }
    }
}
