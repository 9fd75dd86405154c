//! The attribute that declares an end-to-end test.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Registers an `async fn(&Tenant) -> Result<()>` as a test, with its `Tier` and its `Scope`.
///
/// - `#[e2e(Core, Namespace)]` is the usual form.
/// - `#[e2e(Full, Namespace, Valkey)]` passes an `Engine` as the second argument. Repeat the attribute for each engine.
/// - `#[e2e(Core, Outage(NodeOff))]` passes the `&Outage` that the test shares with others.
#[proc_macro_attribute]
pub fn e2e(arguments: TokenStream, mut function: TokenStream) -> TokenStream {
    let name = function.clone().into_iter().skip_while(|token| token.to_string() != "fn").nth(1);
    let call = name.into_iter().chain([TokenTree::from(Group::new(Delimiter::Parenthesis, arguments))]).collect();
    function.extend("::shoal_e2e::register!".parse::<TokenStream>());
    function.extend([TokenTree::from(Group::new(Delimiter::Brace, call))]);
    function
}
