//! The URLs that a style sheet or a `style` attribute loads.

use cssparser::{ParseError, Parser, Token};

use super::LoadKind;

pub fn each_url(css: &str, found: &mut dyn FnMut(LoadKind, &str)) {
    read_block(&mut Parser::new(css), LoadKind::Image, false, found);
}

/// `usual` is what a URL in this block is, and `takes_strings` says that a bare string is one too. The parser bounds
/// the depth.
fn read_block(parser: &mut Parser, usual: LoadKind, takes_strings: bool, found: &mut dyn FnMut(LoadKind, &str)) {
    // The name of the at-rule whose prelude this is.
    let mut rule = String::new();
    while let Ok(token) = parser.next().cloned() {
        let kind = match rule.as_str() {
            "" => Some(usual),
            "import" => Some(LoadKind::Style),
            // A URL in the prelude of `@namespace` or `@supports` is only a name.
            _ => None,
        };
        let inner = match token {
            Token::AtKeyword(name) => {
                rule = name.to_ascii_lowercase();
                None
            }
            Token::Semicolon => {
                rule.clear();
                None
            }
            Token::QuotedString(_) if !takes_strings && rule != "import" => None,
            Token::QuotedString(url) | Token::UnquotedUrl(url) => {
                kind.into_iter().for_each(|kind| found(kind, &url));
                None
            }
            Token::CurlyBracketBlock => {
                Some((if std::mem::take(&mut rule) == "font-face" { LoadKind::Font } else { usual }, false))
            }
            Token::Function(name) => match name.to_ascii_lowercase().as_str() {
                "url" => kind.map(|kind| (kind, true)),
                _ if !rule.is_empty() => None,
                name => Some((usual, name.ends_with("image-set"))),
            },
            _ => None,
        };
        if let Some((kind, takes_strings)) = inner {
            let _: Result<(), ParseError<()>> = parser.parse_nested_block(|block| {
                read_block(block, kind, takes_strings, found);
                Ok(())
            });
        }
    }
}
