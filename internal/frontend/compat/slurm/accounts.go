package slurm

import (
	"context"
	"slices"
	"strings"
)

// Snakemake asks these two whether an account is valid, and goes on if both list none. The real ones may be missing, or
// out of reach: inside an allocation it deletes SLURM_CONF.

var (
	sacctmgrGrammar = grammar{passedOver: "associations|s noheader|n parsable|p parsable2|P quiet|Q readonly|r"}
	sshareGrammar   = grammar{
		passedOver: "accounts|A= all|a format|o= long|l noheader|n parsable|p parsable2|P Users|U users|u=",
	}
)

func (c *Call) sacctmgr(ctx context.Context, o *arguments) (int, error) {
	if len(o.words) == 0 || !slices.Contains([]string{"list", "show"}, strings.ToLower(o.words[0])) {
		return 1, refused("anything but list and show")
	}
	return c.listNoAccounts(ctx, o)
}

func (c *Call) listNoAccounts(context.Context, *arguments) (int, error) {
	c.note("muster has no accounts to list")
	return 0, nil
}
