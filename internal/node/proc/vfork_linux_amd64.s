#include "textflag.h"

// The child shares the stack and must not touch it, so all that it needs is in registers.
TEXT ·vfork(SB),NOSPLIT|NOFRAME,$0-40
	MOVQ	arguments+0(FP), DI
	MOVQ	size+8(FP), SI
	MOVQ	calls+16(FP), R12
	MOVQ	failure+24(FP), R13
	MOVQ	$435, AX // clone3
	SYSCALL
	TESTQ	AX, AX
	JZ	next
	MOVQ	AX, result+32(FP)
	RET
next:
	MOVQ	0(R12), AX
	MOVQ	8(R12), DI
	MOVQ	16(R12), SI
	MOVQ	24(R12), DX
	MOVQ	32(R12), R10
	ADDQ	$40, R12
	SYSCALL
	TESTQ	AX, AX
	JGE	next
	MOVQ	AX, (R13)
	MOVQ	$127, DI
	MOVQ	$231, AX // exit_group
	SYSCALL
	INT	$3
