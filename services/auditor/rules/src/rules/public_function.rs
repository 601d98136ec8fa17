use crate::{
    Program,
    ast::{Kind, Location, Node, Role, Visibility},
    finding::Draft,
    rewrite::calldata::Conversion,
};

rule! {
    /// Before solc 0.6.9, a public function that nothing calls internally copies its arrays to memory.
    ///
    /// ```diff
    /// -function pay(address[] memory payees) public {
    /// +function pay(address[] calldata payees) external {
    /// ```
    ///
    /// With no such argument, or on a later compiler, `external` alone saves nothing and is not reported.
    "public-function", "4.1"
}

fn check(program: &Program) -> Vec<Draft<'_>> {
    (program.live_callables())
        .filter(|function| {
            function.is(Kind::Function) && function.visibility() == Visibility::Public
        })
        .filter(|_| !program.compiler.since(6, 9))
        .filter_map(|function| make_external(program, function))
        .collect()
}

fn make_external<'p>(program: &'p Program, function: Node<'p>) -> Option<Draft<'p>> {
    let mut conversion = Conversion::new(program);
    let mut copied = function.all(Role::Parameter).filter(|p| p.ty().is_in(Location::Memory));
    let called = function.references().any(|name| name.ty().function_kind() == "internal");
    if called || !copied.all(|p| conversion.try_parameter(p)) || conversion.variables.is_empty() {
        return None;
    }
    let mut patch = conversion.patch()?;
    patch.splice(function, function.keyword("public")?, "external");
    let message =
        format!("`{}` can be external, and read its arguments from calldata", function.name());
    Some(Draft::new(function, "", message, patch))
}
