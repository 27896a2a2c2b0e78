//! What the HTML pages share. Each is one file that loads nothing else.

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn document(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { (title) }
            style { (PreEscaped(include_str!("page.css"))) }
            (body)
        }
    };
    page.into_string() + "\n"
}
