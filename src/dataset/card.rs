//! The data card: a page for whoever is handed the set. It shows no text from an instance.

use super::Manifest;

pub fn write(manifest: &Manifest) -> String {
    let page = minijinja::Environment::new().render_str(include_str!("card.md"), minijinja::value::Serde(manifest));
    page.expect("the template is valid") + "\n"
}
