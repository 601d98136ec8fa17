//! Where `forge fmt` breaks one statement, with its default settings.

use crate::lexer::{self, Kind};

const INDENT: &str = "    ";

/// Loosest first. A run of operators of one group fills its lines.
const OPERATORS: [&[&str]; 4] = [
    &["||"],
    &["&&"],
    &["==", "!=", "<", ">", "<=", ">="],
    &["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"],
];

/// The lines of a statement, given with its indentation. None for a shape that is not known here.
pub fn lines(statement: &str, width: usize) -> Option<Vec<String>> {
    let code = statement.trim_start_matches(' ');
    let page = Page { indent: &statement[..statement.len() - code.len()], width };
    let spans_lines = |token: lexer::Token| token.kind == Kind::String && token.text.contains('\n');
    if lexer::tokens(code).any(spans_lines) {
        return None;
    }
    let code = joined(code);
    // forge lets the semicolon of a call or an assignment run over.
    let may_run_over = !code.starts_with("return") && !code.starts_with("if");
    if page.fits(0, code.strip_suffix(';').filter(|_| may_run_over).unwrap_or(&code)) {
        return Some(vec![page.line(0, &code)]);
    }
    let lines = page.statement(&code)?;
    lines.iter().all(|line| line.chars().count() <= width).then_some(lines)
}

fn joined(code: &str) -> String {
    code.lines().map(str::trim).fold(String::new(), |line, next| {
        let touches = line.is_empty()
            || line.ends_with(['(', '[', '{'])
            || next.starts_with([')', ']', '}', '.', ';']);
        format!("{line}{}{next}", if touches { "" } else { " " })
    })
}

/// The offsets of the tokens outside all brackets, the outermost brackets included.
fn outermost(code: &str) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    lexer::tokens(code).filter_map(move |token| {
        depth -= i32::from(matches!(token.text, ")" | "]" | "}"));
        let is_outside = depth == 0;
        depth += i32::from(matches!(token.text, "(" | "[" | "{"));
        is_outside.then_some(token.start)
    })
}

/// Splits at the outermost of these operators. Each starts the part after it.
fn split<'a>(code: &'a str, operators: &[&str]) -> Vec<&'a str> {
    let is_operator = |at: &usize| {
        let word = code[*at..].split(' ').next().unwrap_or_default();
        code[..*at].ends_with(' ') && operators.contains(&word)
    };
    let starts = Vec::from_iter([0].into_iter().chain(outermost(code).filter(is_operator)));
    let ends = starts[1..].iter().copied().chain([code.len()]);
    starts.iter().zip(ends).map(|(&start, end)| code[start..end].trim_end()).collect()
}

/// The items of a list, each with the separator after it.
fn items(list: &str, separator: char) -> Vec<&str> {
    let ends = outermost(list).filter(|&at| list[at..].starts_with(separator)).map(|at| at + 1);
    let mut start = 0;
    ends.chain([list.len()])
        .map(|end| list[std::mem::replace(&mut start, end)..end].trim())
        .collect()
}

/// Code up to and with an outermost `(`, what the parentheses hold, and the rest from `)` on.
fn parentheses(code: &str) -> impl Iterator<Item = [&str; 3]> {
    let opens = outermost(code).filter(move |&at| code[at..].starts_with('('));
    opens.filter_map(move |open| {
        let close = outermost(code).find(|&at| at > open)?;
        Some([&code[..=open], &code[open + 1..close], &code[close..]])
    })
}

struct Page<'a> {
    indent: &'a str,
    width: usize,
}

impl Page<'_> {
    fn line(&self, level: usize, text: &str) -> String {
        format!("{}{}{text}", self.indent, INDENT.repeat(level))
    }

    fn fits(&self, level: usize, text: &str) -> bool {
        self.line(level, text).chars().count() <= self.width
    }

    fn statement(&self, code: &str) -> Option<Vec<String>> {
        let keyword = code.trim_start_matches("} ").trim_start_matches("else ");
        // The brace that closes an earlier block is no bracket of this statement.
        let (lead, rest) = code.split_at(code.len() - keyword.len());
        match keyword.split([' ', '(']).next()? {
            "if" | "while" => self.branch(lead, rest),
            "for" => {
                let [head, parts, tail] = parentheses(code).next()?;
                let parts = items(parts, ';').into_iter().filter(|part| !part.is_empty());
                Some(self.enclose(0, head, parts.map(|part| self.line(1, part)).collect(), tail))
            }
            "function" | "constructor" => self.header(code),
            _ if lead.is_empty() && code.ends_with(';') => self.simple(0, code),
            _ => None,
        }
    }

    fn enclose(&self, level: usize, head: &str, inner: Vec<String>, tail: &str) -> Vec<String> {
        [vec![self.line(level, head)], inner, vec![self.line(level, tail)]].concat()
    }

    fn branch(&self, lead: &str, code: &str) -> Option<Vec<String>> {
        let [head, condition, tail] = parentheses(code).next()?;
        let (head, body) = (format!("{lead}{head}"), tail[1..].trim());
        let test = format!("{head}{condition})");
        if body == "{" && self.fits(0, &test) {
            return Some(vec![self.line(0, &test), self.line(0, "{")]);
        }
        if body != "{" && lead.is_empty() && self.fits(0, &format!("{test} {{")) {
            // A nested `if` or loop could take an `else` or a body that is not in sight.
            let is_simple =
                !matches!(body.split([' ', '(']).next()?, "if" | "for" | "while" | "do");
            let inner = self.simple(1, body).filter(|_| is_simple && body.ends_with(';'))?;
            return Some(self.enclose(0, &format!("{test} {{"), inner, "}"));
        }
        Some(self.enclose(0, &head, self.expression(1, "", condition, "")?, tail))
    }

    fn header(&self, code: &str) -> Option<Vec<String>> {
        let [head, parameters, tail] = parentheses(code.strip_suffix(" {")?).next()?;
        let (signature, rest) = (format!("{head}{parameters})"), &tail[1..]);
        let starts =
            outermost(rest).filter(|&at| rest[..at].ends_with(' ') && !rest[at..].starts_with('('));
        let starts = Vec::from_iter(starts.chain([rest.len()]));
        let mut attributes = Vec::new();
        for attribute in starts.windows(2).map(|at| rest[at[0]..at[1]].trim()) {
            match parentheses(attribute).next().filter(|_| !self.fits(1, attribute)) {
                Some([head, list, tail]) => {
                    let list = items(list, ',').into_iter().map(|one| self.line(2, one));
                    attributes.extend(self.enclose(1, head, list.collect(), tail));
                }
                None => attributes.push(self.line(1, attribute)),
            }
        }
        if self.fits(0, &signature) {
            return Some(self.enclose(0, &signature, attributes, "{"));
        }
        let parameters = items(parameters, ',').into_iter().map(|one| self.line(1, one)).collect();
        Some(match self.fits(0, &format!("{tail} {{")) {
            true => self.enclose(0, head, parameters, &format!("{tail} {{")),
            false => [self.enclose(0, head, parameters, ")"), attributes, vec![self.line(0, "{")]]
                .concat(),
        })
    }

    /// An assignment, a declaration, a call or a `return`.
    fn simple(&self, level: usize, code: &str) -> Option<Vec<String>> {
        if self.fits(level, code) {
            return Some(vec![self.line(level, code)]);
        }
        let code = code.strip_suffix(';')?;
        let (lead, value) = match split(code, &["=", "+=", "-=", "*=", "/=", "|=", "&="])[..] {
            [target, rest] => code.split_at(target.len() + 1 + rest.find(' ')?),
            [_] if code.starts_with("return ") => code.split_at("return".len()),
            [_] => return self.expression(level, "", code, ";"),
            _ => return None,
        };
        let (value, is_return) = (value.trim_start(), lead == "return");
        let below = format!("{value};");
        let is_operation = OPERATORS.iter().any(|group| split(value, group).len() > 1);
        let fills = is_operation && (is_return || !lead.ends_with(" ="));
        if self.fits(level + 1, &below) && !fills {
            return Some(vec![self.line(level, lead), self.line(level + 1, &below)]);
        }
        self.expression(level, &format!("{lead} "), value, ";")
    }

    fn expression(&self, level: usize, lead: &str, code: &str, end: &str) -> Option<Vec<String>> {
        let whole = format!("{lead}{code}{end}");
        if self.fits(level, &whole) {
            return Some(vec![self.line(level, &whole)]);
        }
        if let [condition, then, otherwise] = split(code, &["?", ":"])[..] {
            let first = self.line(level, &format!("{lead}{condition}"));
            let last = self.line(level + 1, &format!("{otherwise}{end}"));
            return Some(vec![first, self.line(level + 1, then), last]);
        }
        if let Some(parts) = OPERATORS.iter().map(|group| split(code, group)).find(|p| p.len() > 1)
        {
            let mut lines = vec![self.line(level, &format!("{lead}{}", parts[0]))];
            for (at, part) in parts.iter().enumerate().skip(1) {
                let part = format!("{part}{}", if at + 1 == parts.len() { end } else { "" });
                let last = lines.last_mut()?;
                match last.chars().count() + 1 + part.chars().count() <= self.width {
                    true => *last += &format!(" {part}"),
                    false => lines.push(self.line(level + 1, &part)),
                }
            }
            return Some(lines);
        }
        let method = outermost(code)
            .filter(|&at| code[at..].starts_with('.') && code[..at].ends_with(')'))
            .last();
        if let Some((receiver, method)) = method.map(|at| code.split_at(at)) {
            let first = self.line(level, &format!("{lead}{receiver}"));
            return Some([vec![first], self.expression(level + 1, "", method, end)?].concat());
        }
        let [head, arguments, _] = parentheses(code).find(|[.., tail]| *tail == ")")?;
        let named = arguments.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let (open, close) = if named.is_some() { ("{", "}") } else { ("", "") };
        let list = named.unwrap_or(arguments);
        let mut inner = Vec::new();
        for item in if self.fits(level + 1, list) { vec![list] } else { items(list, ',') } {
            let (item, comma) = item.strip_suffix(',').map_or((item, ""), |item| (item, ","));
            inner.extend(self.expression(level + 1, "", item, comma)?);
        }
        Some(self.enclose(level, &format!("{lead}{head}{open}"), inner, &format!("{close}){end}")))
    }
}
