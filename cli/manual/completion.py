"""Completion for bash and zsh. Names come from the daemon, and are never evaluated."""

from table import Command, Flag

FILES = {"FILE", "PATH", "PLAN", "SPEC", "OLD", "NEW"}
NAMES = {"NAME", "PREFIX"}
CHOICES = {
    "dtype": "float32 bfloat16 float16",
    "huge-pages": "auto on off",
    "numa": "auto none interleave",
    "spill-io": "auto threads",
}

BASH = """\
# Completion of @PROGRAM@ for bash.
_@PROGRAM@() {
    local typed=${COMP_WORDS[COMP_CWORD]} command=@PROGRAM@ awaited='' socket=() count=0 i word
    local commands flags valued operands repeats flags_over='' joined=''
    COMPREPLY=()
    _@PROGRAM@_describe
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == = ]]; then
            continue
        elif [[ $word == : || ${COMP_WORDS[i - 1]} == : ]]; then # bash cuts a word at its colons
            continue
        elif [[ -n $awaited ]]; then
            [[ $awaited != --socket ]] || socket=(--socket "$word")
            awaited=
        elif [[ -n $flags_over ]]; then
            count=$((count + 1))
        elif [[ $word == -- ]]; then
            flags_over=yes
        elif [[ -n ${valued[*]} && " ${valued[*]} " == *" $word "* ]]; then
            awaited=$word
        elif [[ -n $commands && " $commands " == *" $word "* ]]; then
            command+=" $word"
            _@PROGRAM@_describe
        elif [[ $word != -* && $word != help ]]; then
            count=$((count + 1))
        fi
    done
    [[ $typed != = ]] || typed=
    if [[ $typed == : || ${COMP_WORDS[COMP_CWORD - 1]} == : ]]; then
        typed=${COMP_LINE:0:COMP_POINT}
        typed=${typed##* }
        joined=${typed%:*}:
        ((count == 0)) || count=$((count - 1))
    fi
    ((repeats && count >= ${#operands[@]})) && count=$((${#operands[@]} - 1))

    local offer=${operands[count]:-}
    [[ -z $commands ]] || offer="words $commands"
    [[ $typed != -* || -n $flags_over ]] || offer="words $flags"
    case $awaited in
    '') ;;
@VALUES@
    *) offer= ;;
    esac
    case $offer in
    words*) mapfile -t COMPREPLY < <(compgen -W "${offer#words }" -- "$typed") ;;
    files | folders)
        compopt -o filenames 2>/dev/null
        [[ $offer == files ]] && offer=-f || offer=-d
        mapfile -t COMPREPLY < <(compgen "$offer" -- "$typed")
        ;;
    names)
        while IFS= read -r word; do
            if [[ $typed != [\\"\\']* ]]; then
                printf -v word %q "$word"
            elif [[ $word == *[\\"\\'\\\\\\$\\`\\!]* ]]; then
                continue # it would end the open quote, or be expanded in it
            fi
            [[ $word != "${typed#[\\"\\']}"* ]] || COMPREPLY+=("${word#"$joined"}")
        done < <(timeout 2 "$1" "${socket[@]}" ls --names 2>/dev/null)
        ;;
    esac
}

_@PROGRAM@_describe() {
    case $command in
@COMMANDS@
    esac
}

complete -F _@PROGRAM@ @PROGRAM@
"""

ZSH_NAMES = """\
_tarena_names() {
  local -a names
  names=(${(f)"$(timeout 2 $tarena_program $tarena_socket ls --names 2>/dev/null)"})
  compadd -a names
}
"""


def _offer(placeholder: str | None, flag: str = "") -> str:
    if flag in CHOICES:
        return f"words {CHOICES[flag]}"
    if placeholder in NAMES and not flag:
        return "names"
    return "files" if placeholder in FILES else "folders" if placeholder == "DIR" else ""


def _flags(command: Command) -> list[Flag]:
    """With the one that the help gives only beside its opposite."""
    negatable = any(flag.name == "busy-poll" for flag in command.flags)
    return command.flags + [Flag("no-busy-poll", None, "sleep when idle")] * negatable


def _last_word(command: Command) -> str:
    return command.name.split()[-1]


def _bash_case(command: Command) -> str:
    commands = " ".join(map(_last_word, command.commands))
    flags = " ".join(f"--{flag.name}" for flag in _flags(command))
    valued = " ".join(f"--{flag.name}" for flag in command.flags if flag.value)
    operands = " ".join(f"'{_offer(operand)}'" for operand in command.operands)
    return (
        f"    '{command.name}')\n"
        f"        commands='{commands}' flags='{flags}'\n"
        f"        valued=({valued}) operands=({operands})"
        f" repeats={int(command.last_operand_repeats)}\n"
        "        ;;"
    )


def for_bash(program: Command) -> str:
    offers = {
        flag.name: offer
        for command in program.all()
        for flag in command.flags
        if (offer := _offer(flag.value, flag.name))
    }
    values = [f"    --{name}) offer='{offer}' ;;" for name, offer in offers.items()]
    return (
        BASH.replace("@PROGRAM@", program.name)
        .replace("@VALUES@", "\n".join(values))
        .replace("@COMMANDS@", "\n".join(map(_bash_case, program.all())))
    )


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def _zsh_text(text: str) -> str:
    return "".join("\\" + letter if letter in "[]:$`" else letter for letter in text)


def _zsh_action(offer: str) -> str:
    if offer.startswith("words "):
        return f"({offer.removeprefix('words ')})"
    return {"files": "_files", "folders": "_files -/", "names": "_tarena_names", "": " "}[offer]


def _zsh_name(command: Command) -> str:
    return "_" + command.name.replace(" ", "_")


def _zsh_specs(command: Command) -> list[str]:
    specs = []
    for flag in _flags(command):
        action = _zsh_action(_offer(flag.value, flag.name))
        value = f":{_zsh_text(flag.value)}:{action}" if flag.value else ""
        repeats = "*" if flag.name == "spill-dir" else ""
        specs.append(f"{repeats}--{flag.name}{'=' if value else ''}[{_zsh_text(flag.help)}]{value}")
    if command.commands:
        return [*specs, "1: :->command", "*:: :->arguments"]
    for number, operand in enumerate(command.operands, 1):
        rest = command.last_operand_repeats and number == len(command.operands)
        specs.append(f"{'*' if rest else number}:{operand}:{_zsh_action(_offer(operand))}")
    return specs


def _zsh_function(command: Command) -> str:
    lines = [f"{_zsh_name(command)}() {{", "  local context state state_descr line"]
    lines.append("  local -A opt_args")
    if command.name == "tarena":
        lines += [
            "  local tarena_program=$words[1] at=${words[(I)--socket]} tarena_socket=()",
            "  tarena_socket=(${(Q)${(M)words:#--socket=*}})",
            "  (( at )) && tarena_socket=(--socket ${(Q)words[at+1]})",
        ]
    # Flags after a command are that command's.
    call = "  _arguments -S -A '-*'" if command.commands else "  _arguments -S"
    lines.append(" \\\n    ".join([call, *map(_quoted, _zsh_specs(command))]))
    if command.commands:
        lines += ["  case $state in", "  command)", "    local commands=("]
        lines += [f"      {_quoted(f'{_last_word(c)}:{c.summary}')}" for c in command.commands]
        lines += ["    )", "    _describe command commands ;;", "  arguments)"]
        function = f"{_zsh_name(command)}_$words[1]"
        lines += [f"    (( $+functions[{function}] )) && {function} ;;", "  esac"]
    return "\n".join([*lines, "}", ""])


def for_zsh(program: Command) -> str:
    parts = [f"#compdef {program.name}\n", *([ZSH_NAMES] if program.commands else [])]
    parts += map(_zsh_function, program.all())
    return "\n".join([*parts, f'{_zsh_name(program)} "$@"\n'])
