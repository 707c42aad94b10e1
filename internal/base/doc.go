// Package base is the lowest layer: small libraries that know nothing of jobs, nodes or pilots.
//
//   - text: words messages, quotes for a shell, decodes text files, and suggests what was mistyped.
//   - units: reads and writes times, sizes and fractions as users type them.
//   - hostlist: reads lists of hosts such as node[1-4].
//   - disk: writes files so that a crash leaves them whole or absent.
//   - tomlfile: reads TOML that people write, and says at which line it is wrong.
//   - classad: the expression language of -c and --require.
//   - terminal: turns output into the lines that a terminal would show.
//   - secret: masks passwords in what is shown and logged.
//   - flagguard: refuses a flag that is given twice.
//   - lazy: compiles regular expressions when they are first used.
//
// Its packages may import each other, and nothing else of muster.
package base
