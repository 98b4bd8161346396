"""Writes seeded random expressions.

They are built from the type that they should have, so most succeed. Now and then a part is of another type, null,
sensitive or unknown.
"""

from __future__ import annotations

import random
import re

# The ways to write each type. `<type>` stands for a part of that type, and `@` for the variable of a loop.
LEAVES = {
    "number": "0; 1; 2; 3; -1; 7; 10; 255; 0.5; -2.25; 0.1; 1e3; 1e-3; 9007199254740993"
    "; 123456789012345678901234567890",
    "small": "0; 1; 2; 3; -1",
    "string": r'''""; "a"; "b"; "abc"; "A b"; " x "; "a,b,,c"; "1"; "007"; "-1.50"; "true"; "é"; "e\u0301x"'''
    r'''; "ß😀"; "l1\nl2\n"; "<&\"\\>"; "a/b.txt"''',
    "key": '"a"; "b"; "c"; "1"',
    "bool": "true; false",
    "strings": '[]; ["a"]; ["b", "a", "b"]; tolist(["c", ""]); split(",", "x,y")',
    "numbers": "[]; [1]; [3, 1, 2]; range(3); tolist([0.5, 10])",
    "set": 'toset([]); toset(["b", "a"]); toset([10, 9])',
    "map": '{}; { a = 1 }; { a = "x", b = "y" }; tomap({ b = 2, c = 3 }); { a = [1], c = { a = true } }',
    "any": "null; tostring(null); [[1], []]; [{ a = 1 }, { a = 2 }]; tolist([{ a = [true] }])",
}
FORMS = {
    "number": """(<number> + <number>); (<number> - <number>); (<number> * <number>); (<number> / <number>)
        (<number> % <number>); (-<number>); abs(<number>); ceil(<number>); floor(<number>); signum(<small>)
        min(<number>, <number>); max(<numbers>...); sum(<numbers>); pow(<small>, <small>); length(<string>)
        length(<strings>); length(<set>); length(<map>); tonumber(<string>); parseint(<string>, 16)
        index(<strings>, <key>); element(<numbers>, <small>); <numbers>[<small>]""",
    "small": "length(<strings>); (<small> + 1)",
    "string": """"${<string>}-${<number>}"; "${<bool>}${<string>}"; "%{ if <bool> }${<string>}%{ else } n %{~ endif }"
        "%{ for i, @ in <strings> ~} ${i}=${@} %{ endfor }"; upper(<string>); lower(<string>); title(<string>)
        strrev(<string>); trimspace(<string>); chomp(<string>); trim(<string>, <string>); trimprefix(<string>, <string>)
        trimsuffix(<string>, <string>); substr(<string>, <small>, <small>); replace(<string>, <string>, <string>)
        replace(<string>, "/([a-c])/", "<$1>"); regex("[a-z]+", <string>); join(<string>, <strings>); join("", <set>)
        indent(2, <string>); format("%s|%5.1f|%v", <string>, <number>, <any>); format("%-4q%03d", <string>, <number>)
        format("%e %g %x", <number>, <number>, <small>); tostring(<number>); jsonencode(<any>); yamlencode(<any>)
        base64encode(<string>); urlencode(<string>); md5(<string>); basename(<string>); dirname(<string>)
        coalesce(<string>, <string>); element(<strings>, <small>); cidrsubnet("10.0.0.0/16", 4, abs(<small>))""",
    "key": "lower(<key>); <string>",
    "bool": """(<number> < <number>); (<number> >= <number>); (<number> == <number>); (<any> == <any>)
        (<string> != <string>)
        (<strings> == <strings>); (<bool> && <bool>); (<bool> || <bool>); (!<bool>); can(<any>); tobool(<string>)
        contains(<strings>, <string>); contains(<set>, <any>); startswith(<string>, <string>)
        endswith(<string>, <string>)
        strcontains(<string>, <string>); alltrue([<bool>, <bool>]); anytrue([for @ in <numbers> : @ > <number>])""",
    "strings": """[<string>, <string>]; tolist([<string>, <number>]); split(<string>, <string>); sort(<strings>)
        tolist(<set>)
        concat(<strings>, <strings>); distinct(<strings>); compact(<strings>); keys(<map>); regexall("[a-z]", <string>)
        slice(<strings>, 0, <small>); coalescelist(<strings>, <strings>); formatlist("%s:%v", <strings>, <number>)
        [for @ in <strings> : "${@}${<string>}" if <bool>]; [for @, v in <map> : @]; flatten([<strings>, [<set>]])""",
    "numbers": """[<number>, <number>]; tolist([<number>, <number>]); range(<small>, <small>)
        concat(<numbers>, <numbers>)
        [for @ in <numbers> : @ * <number>]; [for @, v in <strings> : @]; distinct(<numbers>); reverse(<numbers>)""",
    "set": """toset(<strings>); toset(<numbers>); toset([<any>, <any>]); setunion(<set>, <set>)
        setunion(<set>, <strings>)
        setintersection(<set>, <set>); setsubtract(<set>, <set>)""",
    "map": """{ a = <any>, b = <any> }; { (<key>) = <any> }; tomap({ a = <string>, c = <number> }); tomap(<map>)
        merge(<map>, <map>); zipmap([<key>, <key>], [<any>, <any>]); zipmap(<strings>, <numbers>)
        { for @ in <strings> : @ => <any>... }; { for @, v in <map> : upper(@) => v if <bool> }
        { for @ in <set> : @ => @ }
        transpose({ a = <strings>, b = <strings> })""",
    "any": """<number>; <string>; <bool>; <strings>; <numbers>; <set>; <map>; [<any>, <any>]; tolist([<any>, <any>])
        lookup(<map>, <key>, <any>); <map>[<key>]; <map>.a; values(<map>); [<map>, <map>][*].a; <any>[*]; one(<strings>)
        coalesce(<any>, <any>); flatten([<any>]); chunklist(<strings>, <small>); setproduct(<set>, <numbers>)
        jsondecode(jsonencode(<any>)); yamldecode(yamlencode(<any>)); concat([<any>], <strings>)
        (<bool> ? <map> : <map>)""",
}
# For any type, which `<same>` stands for.
ANY_TYPE = """(<bool> ? <same> : <same>); (<bool> ? <same> : <same>); (<bool> ? <same> : null); try(<same>, <same>)
    sensitive(<same>); [<same>, <any>][0]; [for @ in [<same>] : @][0]"""
UNKNOWNS = {
    "string": "timestamp()",
    "number": "length(timestamp())",
    "bool": '(timestamp() == "")',
    "strings": 'split(",", timestamp())',
    "any": "jsondecode(jsonencode(timestamp()))",
}


def pick(rng: random.Random, choices: str) -> str:
    return rng.choice(re.split(r"; |\n +", choices))


def expression(rng: random.Random, kind: str, depth: int) -> str:
    if rng.random() < 0.02:
        kind = rng.choice(list(LEAVES))
    if kind in UNKNOWNS and rng.random() < 0.015:
        return UNKNOWNS[kind]
    if depth == 0 or rng.random() < 0.15:
        if kind == "any" and rng.random() < 0.7:
            kind = rng.choice(list(LEAVES))
        return f"({leaf})" if (leaf := pick(rng, LEAVES[kind])).startswith("-") else leaf
    form = pick(rng, ANY_TYPE if rng.random() < 0.2 else FORMS[kind]).replace("@", f"x{depth}")
    return re.sub(r"<([a-z]+)>", lambda part: expression(rng, part[1].replace("same", kind), depth - 1), form)


def distinct_expressions(seed: int, count: int) -> list[str]:
    """A greater count gives the same ones first."""
    rng, distinct = random.Random(seed), dict[str, None]()
    while len(distinct) < count:
        distinct[expression(rng, rng.choice(list(FORMS)), rng.randint(1, 4))] = None
    return list(distinct)
