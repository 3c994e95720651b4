//! What counts as a load, and what a source of the policy allows.

use serde_json::{Value, json};

use super::{findings, item, report};

fn judge(body: &str, csp: Value) -> Vec<String> {
    findings(&report(json!({}), &item(&format!("<!doctype html>{body}"), json!({"ui": {"csp": csp}})), &[]))
}

/// Gives each case an origin of its own in place of `§`, and returns the cases that are reported as their noun.
fn reported<'a>(cases: &[(&'a str, &str)]) -> Vec<&'a str> {
    let origin = |at: usize| format!("https://n{at}.example");
    let body = String::from_iter(cases.iter().enumerate().map(|(at, (html, _))| html.replace('§', &origin(at))));
    let found = judge(&body, json!({}));
    let is_found = |at: usize, noun: &str| found.iter().any(|it| it.contains(&format!("{noun} `{}/", origin(at))));
    assert!(found.iter().all(|it| it.starts_with("warning view-load-blocked")), "{found:?}");
    cases.iter().enumerate().filter(|(at, (_, noun))| is_found(*at, noun)).map(|(_, (html, _))| *html).collect()
}

#[test]
fn every_way_to_load_is_seen() {
    let tags = [
        ("<SCRIPT SRC=§/a.js></SCRIPT>", "script"),
        ("<script type=module src=' §/a.js '></script>", "script"),
        ("<link rel='alternate StyleSheet' href=§/a.css>", "style sheet"),
        ("<link rel=modulepreload href=§/a.js>", "script"),
        ("<link rel=preload as=font href=§/a.woff2>", "font"),
        ("<img srcset='data:image/gif;base64,AA,A 1x,§/a.png 2x'>", "image"),
        ("<picture><source srcset=§/a.webp></picture>", "image"),
        ("<video poster=§/a.png></video>", "image"),
        ("<audio><source src=§/a.ogg></audio>", "media file"),
        ("<input type=image src=§/a.png>", "image"),
        ("<iframe src=§/a></iframe>", "frame"),
        ("<iframe srcdoc='&lt;img src=§/a.png>'></iframe>", "image"),
        ("<object data=§/a.pdf></object>", "embedded object"),
        ("<svg><style/><image xlink:href='§/a.png'/></svg>", "image"),
        ("<template shadowrootmode=open><img src=§/a.png></template>", "image"),
        ("<script>'<!--'</script><img src=§/a.png>", "image"),
        ("<base href=§/v2/>", "base URL"),
    ];
    let styles = [
        ("<style>@import url(§/a.css) screen;</style>", "style sheet"),
        ("<style>@IMPORT '§/a.css';</style>", "style sheet"),
        ("<style>@media print{@font-face{src:local('a'),url('§/a.woff2') format('woff2')}}</style>", "font"),
        ("<style>p{&:hover{background:image-set('§/a.png' 1x)}}</style>", "image"),
        ("<p style='background:URL(&quot;§/a.png&quot;)'>", "image"),
        (
            r#"<script type=importmap>{"imports":{"d3":"§/d3.js"}}</script><script type=module>import "d3"</script>"#,
            "script",
        ),
    ];
    for cases in [&tags[..], &styles[..]] {
        assert_eq!(reported(cases), Vec::from_iter(cases.iter().map(|(html, _)| *html)));
    }
}

#[test]
fn what_a_browser_does_not_load_is_passed_over() {
    let cases = [
        "<script>fetch('§/a'); document.write('<img src=§/a.png>')</script>",
        "<script><!--<script></script><img src=§/a.png>--></script>",
        "<script type=text/template src=§/a.html></script><script nomodule src=§/a.js></script>",
        "<!-- <script src=§/a.js></script> -->",
        "<template><template></template><img src=§/a.png><style>@import '§/a.css';</style></template>",
        "<noscript><img src=§/a.png></noscript><textarea><img src=§/a.png></textarea>",
        "<a href=§/a>a</a><form action=§/a></form><img alt=§/a data-src=§/a.png src=''>",
        "<link rel=preconnect href=§/><link rel=icon href=§/a.ico><link rel=stylesheet disabled href=§/a.css>",
        "<style>/* url(§/a.png) */@namespace url(§/ns);p::after{content:'url(§/a.png)';fill:url(#a)}</style>",
        "<style>@supports (background:url(§/a.png)){p{color:red}}</style>",
        "<iframe src=§/a srcdoc=a><img src=§/a.png></iframe><iframe src=about:blank></iframe><img src=blob:§/1>",
    ];
    assert_eq!(reported(&cases.map(|html| (html, ""))), [""; 0]);
}

#[test]
fn a_source_matches_as_in_a_browser() {
    let cases = [
        ("https://*.a.example", "https://x.y.A.example/f.js", true),
        ("https://*.b.example", "https://b.example/f.js", false),
        ("https://*.c.example", "https://notc.example/f.js", false),
        ("d.example", "//d.example/f.js", true),
        ("e.example", "http://e.example/f.js", false),
        ("http://f.example", "https://f.example/f.js", true),
        ("https://g.example", "https://g.example:8443/f.js", false),
        ("https://h.example:*", "https://h.example:8443/f.js", true),
        ("HTTPS://I.example:443/", "https://i.example/f.js", true),
        ("https://j.example/lib/", "https://j.example/lib/v2/f.js", true),
        ("https://k.example/lib/", "https://k.example/library/f.js", false),
        ("https://l.example/lib", "https://l.example/lib/f.js", false),
        ("https://m.example/%7Eme/f.js", "https://m.example/~me/f.js?v=2", true),
        ("localhost:5173", "http://localhost:5173/f.js", true),
        ("https://n.example", "https://n.example.evil.test/f.js", false),
    ];
    let body = String::from_iter(cases.map(|(_, url, _)| format!("<script src='{url}'></script>")));
    let found = judge(&body, json!({"resourceDomains": cases.map(|(source, ..)| source)}));
    let blocked = cases.iter().filter(|(.., is_allowed)| !is_allowed);
    assert_eq!(found.len(), blocked.clone().count(), "{found:?}");
    for (source, url, _) in blocked {
        assert!(found.iter().any(|it| it.contains(url)), "{source} allows {url}");
    }
}

#[test]
fn a_base_applies_to_what_follows_it_and_is_the_one_cause_when_blocked() {
    let (body, cdn) =
        ("<base href=https://cdn.example/v2/><base href=/><script src=a.js></script>", ["https://cdn.example"]);
    let only = |body: &str, csp: Value| <[String; 1]>::try_from(judge(body, csp)).unwrap()[0].clone();
    assert!(only(body, json!({"resourceDomains": cdn})).contains("`baseUriDomains`"));
    assert!(only(body, json!({"baseUriDomains": cdn})).contains("`https://cdn.example/v2/a.js`"));
    let both = json!({"baseUriDomains": cdn, "resourceDomains": cdn});
    assert!(only(&format!("<img src=early.png>{body}"), both).contains("view-load-relative"));
}

#[test]
fn deep_nesting_is_no_crash() {
    let body = format!("<style>{}</style>{}", "a{b:f(".repeat(50_000), "<template><svg>".repeat(20_000));
    assert_eq!(judge(&body, json!({})), [""; 0]);
}
