#!/usr/bin/env python3
"""Uses the HTML report in Chromium as a reader would.

usage: page_test.py JITRIG [TEST...]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from browser import Browser, find_chromium

Record = dict[str, Any]

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"><!--]]>&$(id)\x1b[2J\u202e"
CAUSES = ".records td.main > a"

jitrig: Path
folder: Path
browser: Browser


def shell(command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, shell=True, cwd="/", text=True, errors="replace", capture_output=True, timeout=300,
                          env={**os.environ, "PATH": f"{jitrig.parent}:{os.environ['PATH']}"})


def page_from(arguments: str, name: str) -> str:
    """The address of the report that a command writes."""
    command, rest = arguments.split(maxsplit=1)
    ran = shell(f"cd {folder} && jitrig {command} --html {name}.html {rest}")
    assert (folder / f"{name}.html").exists(), ran.stderr
    return (folder / f"{name}.html").as_uri()


def page_of(results: list[Record], name: str) -> str:
    (folder / f"{name}.json").write_text(json.dumps({"version": 1, "results": results}))
    return page_from(f"report {name}.json", name)


def finding(function: str, **fields: Any) -> Record:
    return {"code": "wrong-cfa", "severity": "async", "function": function, "offsets": [1], "static": True,
            "message": "the CFA is wrong", "producer": "GCC 12", "mechanism": "epilogues have no rows", **fields}


def library(name: str, *findings: Record, **fields: Any) -> Record:
    return {"scenario": f"/usr/lib/a/folder/with/a/path/that/is/far/too/long/for/a/narrow/column/{name}.so",
            "target": "x86_64", "status": "FAIL" if findings else "PASS", "package": f"{name}-1",
            "rerun": f"jitrig dump --lint {name}.so", "findings": findings,
            "shares": {"proved": 7, "wrong": 1, "unchecked": [{"reason": "it has no table", "instructions": 2}]}, **fields}


def cell(debugger: str, status: str, **fields: Any) -> Record:
    return {"scenario": "withdraw", "target": "x86_64", "engine": "qemu", "debugger": debugger, "status": status,
            "rerun": f"jitrig run withdraw --debugger {debugger}", **fields}


class PageTest(unittest.TestCase):
    def setUp(self) -> None:
        browser.complaints.clear()
        browser.set_window(1280, 800)

    def tearDown(self) -> None:
        self.assertEqual(browser.complaints, [])

    def assert_shows(self, *parts: str, within: str = "main") -> None:
        text = " ".join(browser.text(within).split())
        for part in parts:
            self.assertIn(part, text)


class Audit(PageTest):
    page: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.page = page_of([
            *[library(f"libfine{number}") for number in range(300)],
            library("libknown", finding("old", expected=True)),
            library("libarm", finding("thumbs"), target="arm"),
            library("libgmp", finding("mpn_add", severity="call-site", producer="hand-written assembly",
                                      mechanism="the frame grows, and no row says so", offsets=[1, 2, 3])),
            *[library(f"libwide{number:02}", *[finding(f"f{number}_{each}") for each in range(number + 1)])
              for number in range(40)],
        ], "audit")

    def test_it_opens_on_the_verdict_the_shares_and_the_worst_cause(self) -> None:
        browser.open(self.page)
        self.assert_shows("FAIL 343 files: 43 FAIL, 300 PASS", within="#verdict")
        self.assert_shows("70% proved 10% wrong 20% unchecked", "it has no table")
        self.assert_shows("epilogues have no rows", "GCC 12", "libwide39-1", "40 820 820", within=".records tbody tr:first-child")
        self.assertTrue(browser.is_in_view(CAUSES))
        self.assertNotIn("libfine", browser.text())

    def test_one_click_gives_a_causes_files_and_one_more_a_finding(self) -> None:
        browser.open(self.page)
        browser.click(CAUSES)
        self.assert_shows("820 functions in 40 files")
        self.assertEqual(len(browser.texts(".records tbody tr")), 40)
        self.assertTrue(browser.is_in_view(".records tbody a"))
        browser.click("a", "f3_1")
        self.assert_shows("f3_1+0x1", "libwide03-1", "jitrig dump --lint libwide03.so --function=f3_1")
        self.assertTrue(browser.is_in_view("main h2"))
        browser.click("summary", "What wrong-cfa means")
        self.assert_shows("Why it matters.", "jitrig explain wrong-cfa")

    def test_reload_back_and_pasted_links_give_the_same_views(self) -> None:
        browser.open(self.page)
        browser.click(CAUSES)
        browser.click("a", "f0_0")
        address, text = browser.address(), browser.text()
        browser.back()
        self.assertTrue(browser.is_in_view(".records tbody tr:last-child a"))
        browser.back()
        self.assert_shows("4 causes")
        browser.paste_address(address)
        self.assertEqual(browser.text(), text)
        browser.reload()
        self.assertEqual(browser.text(), text)
        for stray in ("finding=9999.1", "cause=0", "result=x", "view=constructor"):
            browser.paste_address(f"{self.page}#{stray}")
            self.assert_shows("Not in this report")

    def test_search_and_filters_narrow_the_causes(self) -> None:
        browser.open(self.page)
        browser.press("/", *"libwide07")
        self.assert_shows("1 of 4 causes", "libwide07-1 1 8 8")
        browser.press(*" f7_3")
        self.assert_shows("libwide07-1 1 1 1")
        browser.back()
        self.assertEqual(len(browser.texts(CAUSES)), 4)
        for menu, value, seen in [("severity", "call-site", "libgmp-1"), ("reader", "exceptions", "libgmp-1"),
                                  ("producer", "hand-written assembly in libgmp-1", "the frame grows"),
                                  ("target", "arm", "libarm-1"), ("state", "known", "libknown-1")]:
            browser.choose(f"#filter-{menu}", value)
            self.assert_shows("1 of 4 causes")
            self.assert_shows(seen, within=".records")
            browser.click("a", "Clear")

    def test_columns_sort_and_long_lists_have_pages(self) -> None:
        browser.open(self.page + "#view=results")
        self.assert_shows("FAIL", "libwide39.so", within=".records tbody tr:first-child")
        browser.click("th a", "Package")
        self.assert_shows("libarm.so", within=".records tbody tr:first-child")
        browser.click("th a", "Package")
        browser.click(".pager a", "Last")
        browser.reload()
        self.assert_shows("301–343 of 343", within=".pager")
        self.assert_shows("libarm.so", within=".records tbody tr:last-child")

    def test_a_package_leads_to_its_causes(self) -> None:
        browser.open(self.page + "#reader=exceptions")
        browser.click("nav a", "Packages")
        self.assertEqual(browser.texts(".records td.path"), ["libgmp-1"])
        browser.click(".records td a")
        self.assertEqual(browser.texts(CAUSES), ["the frame grows, and no row says so"])

    def test_the_keyboard_alone_reaches_a_finding(self) -> None:
        browser.open(self.page)
        browser.press("Tab", "Enter", "Enter")
        self.assert_shows("820 functions in 40 files")
        for _ in range(30):
            if browser.text(":focus") != "f39_0":
                browser.press("Tab")
        browser.press("Enter")
        self.assert_shows("f39_0+0x1")

    def test_a_narrow_dark_window_cuts_nothing_off(self) -> None:
        browser.set_window(360, 700, "dark")
        for view in ("", "cause=1", "finding=303.0", "view=results", "view=packages", "result=303"):
            browser.open(f"{self.page}#{view}")
            self.assertEqual(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), True, view)
        self.assert_shows("/usr/lib/a/folder/with/a/path/that/is/far/too/long/for/a/narrow/column/libwide00.so")
        self.assertEqual(browser.evaluate("getComputedStyle(document.body).backgroundColor"), "rgb(15, 19, 24)")


def assemble(name: bytes, symbol: str, body: str) -> None:
    text = (f'.text; .globl "{symbol}"; .type "{symbol}", @function; "{symbol}": .cfi_startproc\n{body}\n'
            f'.cfi_endproc; .size "{symbol}", .-"{symbol}"\n'
            '.type other, @function; other: .cfi_startproc; push %rax; pop %rax; ret; .cfi_endproc; .size other, .-other\n')
    subprocess.run([b"gcc", b"-c", b"-xassembler", b"-", b"-o", os.fsencode(folder) + b"/" + name], input=text.encode(), check=True)


class Commands(PageTest):
    def test_the_copied_command_shows_that_finding_alone(self) -> None:
        (folder / "objects").mkdir()
        assemble(b"objects/it's $(a) \xff.o", "-a[1]'$x", "push %rbx; pop %rbx; ret")
        browser.open(page_from("dump --lint objects", "objects"))
        browser.click(CAUSES)
        browser.click("a", "-a[1]")
        browser.click("button", "Copy")
        browser.wait_for("document.querySelector('.command button').textContent === 'Copied'")
        ran = shell(browser.clipboard())
        self.assertEqual(ran.returncode, 1, ran.stderr)
        self.assertIn("--> -a[1]'$x+0x1", ran.stdout)
        self.assertNotIn("other", ran.stdout)

    def test_a_long_finding_of_check_keeps_its_end_and_runs_again(self) -> None:
        assemble(b"long.o", "f", "push %rbx; .fill 0x2a9f, 1, 0x90; pop %rbx; ret")
        self.assertEqual(shell(f"cd {folder}; echo 'void f(void); int main() {{ f(); }}' | gcc -xc - -xnone long.o -o p").returncode, 0)
        ran = shell(f"cd {folder}; jitrig check --function f --html long.html -- ./p")
        self.assertEqual(ran.returncode, 1, ran.stderr)
        browser.open((folder / "long.html").as_uri() + "#finding=0.0&at=0x2aa0")
        self.assert_shows("+0x2aa0 pop rbx", within=".listing [aria-current=true]")
        self.assertTrue(browser.is_in_view(".listing [aria-current=true] td"))
        self.assert_shows("more wrong instructions from", "The listing leaves out", "8 bytes too low")
        browser.click(".listing [aria-current=true]")
        browser.press("ArrowDown")
        browser.reload()
        self.assert_shows("The frame at +0x2aa1")
        (folder / "long.html").unlink()
        self.assertIn("error[wrong-cfa]", shell(browser.texts(".command code")[0]).stderr)
        self.assertFalse((folder / "long.html").exists())

    def test_a_wrong_rule_under_a_wrong_cfa_is_drawn_where_its_message_says(self) -> None:
        assemble(b"pops.o", "pops", "pop %rcx; .cfi_def_cfa_offset 0; .cfi_register %rip, %rcx\n"
                 "mov %rcx, (%rsp); .cfi_def_cfa_offset 8; .cfi_offset %rip, -8; .cfi_offset %rbx, -32; ret")
        assemble(b"caller.o", "main", "push $0; .cfi_def_cfa_offset 16; call pops; .cfi_def_cfa_offset 8; xor %eax, %eax; ret")
        shell(f"cd {folder}; gcc caller.o pops.o -o pops")
        browser.open(page_from("check --function pops -- ./pops", "pops") + "#finding=0.1")
        self.assert_shows("rbx is unchanged; the table says at CFA-32.", within=".frame")
        self.assert_shows("not at CFA-32", within="main h2")
        self.assertEqual(browser.texts("svg rect.bad + text"), ["rbx"])


class Details(PageTest):
    def test_cells_have_a_history_and_say_whose_fault_a_failure_is(self) -> None:
        failure = {"place": "x.toml:3:1", "what": "unknown", "expected": "no symbol for F", "found": "a symbol for F"}
        browser.open(page_of([cell("gdb", "PASS"), cell("lldb", "FAIL", failures=[failure])], "cells"))
        self.assert_shows("gdb met the scenario", within="#debuggers")
        browser.click("#matrix a", "F")
        self.assert_shows("The fault is LLDB's: GDB met the scenario", "no symbol for F")
        self.assertTrue(browser.is_in_view(".notice"))
        browser.click("dd a", "gdb")
        self.assert_shows("PASS withdraw x86_64 qemu gdb", within="main h2")
        browser.back()
        self.assert_shows("FAIL withdraw x86_64 qemu lldb", within="main h2")

    def test_what_is_unchecked_has_all_its_names_and_its_two_kinds(self) -> None:
        sentence = "f0, f1 and 48 more: it has no table"
        functions = [{"name": "partly", "instructions": 5, "unchecked_offsets": [1, 2, 3], "never_ran": 2}, {"name": "idle"}]
        browser.open(page_of([cell("", "PASS", unchecked=[sentence], functions=functions, unchecked_names=[
            {"sentence": sentence, "names": [f"f{number}" for number in range(50)]}])], "unchecked") + "#result=0")
        browser.click("summary", "and 48 more")
        browser.wait_for("document.querySelector('.unchecked pre')")
        self.assert_shows("f48 f49", "Checked Ran, not proved Never ran", "partly 0x0 5 1 2", "idle 0x0 0 0 all")

    def test_a_frame_has_one_cfa_and_gives_its_excuses(self) -> None:
        rbp = {"name": "rbp", "declared": "c-16", "actual": "s", "declared_offset": 72}
        rbx = {"name": "rbx", "declared": "c-24", "actual": "c-32", "declared_offset": -24, "actual_offset": -32,
               "wrong": True, "excuse": "this code's convention does not preserve it"}
        line = {"executed": True, "text": "nop", "bytes": "90", "declared_row": "rsp+96", "true_row": "rsp+8", "sp_offset": -8}
        listing = [{**line, "offset": 0, "declared_cfa_offset": 0, "places": [rbx]},
                   {**line, "offset": 1, "wrong": True, "declared_cfa_offset": 88, "places": [rbp]}]
        browser.open(page_of([cell("", "FAIL", findings=[finding("f", static=False, listing=listing)])], "frame") + "#finding=0.0")
        self.assert_shows("rbp is unchanged; the table says at CFA+72.", within=".frame")
        self.assertNotIn("CFA-16", browser.text(".frame"))
        self.assertEqual(browser.texts("svg rect.bad + text"), ["rbp"])
        browser.click(".listing tbody tr")
        self.assertEqual(browser.texts(".frame .bad"), [])
        self.assert_shows("Excused: this code's convention does not preserve it.", within=".frame")

    def test_names_stay_text_and_damaged_ones_are_said_to_be(self) -> None:
        hostile = finding(HOSTILE, message=HOSTILE, producer=HOSTILE, mechanism=HOSTILE, source="\x01\x02", line=3,
                          listing=[{"text": HOSTILE, "wrong": True, "declared_row": HOSTILE, "true_row": HOSTILE}])
        page = page_of([library(HOSTILE, hostile, target=HOSTILE, reason=HOSTILE), library("b")], "hostile")
        for view in ("", "view=results", "view=packages", "result=0", "cause=1", "finding=0.0"):
            browser.open(f"{page}#{view}")
            self.assert_shows("</script><img src=x", r"\x1b[2J\xe2\x80\xae")
            self.assertEqual(browser.texts("img"), [])
            self.assertNotRegex(browser.text(), "[\x00-\x08\x1b\u202e]")
        self.assert_shows("line 3. The file name that the producer wrote is damaged")

    def test_a_huge_audit_stays_small_and_says_what_it_left_out(self) -> None:
        noise = random.Random(1)
        bulky = [finding(f"bulky{number}", backtrace=noise.randbytes(50_000).hex()) for number in range(150)]
        many = [{"code": "not-elf", "severity": "object"}] * 100_000
        page = page_of([library("libbulky", *bulky), library("libmany", *many)], "huge")
        self.assertLess((folder / "huge.html").stat().st_size, 10_000_000)
        browser.open(page + "#finding=0.0")
        self.assert_shows("Backtrace")
        browser.paste_address(page + "#finding=0.149")
        self.assert_shows("left out to keep the page small", "jitrig dump --lint libbulky.so --function=bulky149")
        browser.paste_address(page + "#cause=1")
        self.assert_shows("100,000 findings", "150 more findings", "jitrig dump --lint libmany.so -v")


def main() -> int:
    global jitrig, folder, browser
    jitrig = Path(sys.argv.pop(1)).absolute()
    if not (chromium := find_chromium()):
        print("Chromium is not installed")
        return 1 if os.environ.get("JITRIG_ALLOW_SKIPS") else 77
    browser = Browser(chromium)
    try:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            return 0 if unittest.main(exit=False).result.wasSuccessful() else 1
    finally:
        browser.close()


if __name__ == "__main__":
    sys.exit(main())
