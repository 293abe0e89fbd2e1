package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
)

// startPostgres makes a database in folder. Only a socket in that private folder
// reaches it, so it needs no password.
func startPostgres(c *procgroup.Group, initdb, folder string) error {
	// The server is beside initdb itself, and may not be beside a link to it.
	initdb, err := filepath.EvalSymlinks(initdb)
	if err != nil {
		return err
	}
	as, err := unprivileged(folder)
	if err != nil {
		return err
	}
	data := filepath.Join(folder, "data")
	create := slices.Concat(as, []string{initdb, "-D", data, "-U", "bench", "-A", "trust", "--no-locale", "--no-sync"})
	// It is brief, and is left to finish: killing it would orphan its children.
	if out, err := exec.Command(create[0], create[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, out)
	}
	// With fsync, the machine's disk would be part of the score.
	serve := []string{filepath.Join(filepath.Dir(initdb), "postgres"), "-D", data, "-k", folder, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off"}
	if _, err := c.StartParent(niceness, slices.Concat(as, serve)...); err != nil {
		return err
	}
	return harness.Await(c.Ctx, func() error { return execute(c.Ctx, folder, schema) })
}

// unprivileged returns what to put before PostgreSQL's commands, which refuse to
// run as root. It gives folder to the user that they will run as.
func unprivileged(folder string) ([]string, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	setpriv, err := program{name: "setpriv", from: "Debian's util-linux"}.find()
	if err != nil {
		return nil, err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, err := strconv.Atoi(nobody.Uid)
	if err != nil {
		return nil, err
	}
	// Unlike su, setpriv becomes the command, so that signals reach it.
	return []string{setpriv, "--reuid", nobody.Uid, "--regid", nobody.Gid, "--clear-groups", "--pdeathsig", "keep"}, os.Chown(folder, uid, -1)
}

func connString(folder string) string {
	return fmt.Sprintf("host='%s' port=5432 user=bench dbname=postgres", folder)
}

func openPool(ctx context.Context, folder string) (*pgxpool.Pool, error) {
	return pgxpool.New(ctx, fmt.Sprintf("%s pool_max_conns=%d", connString(folder), poolSize))
}

// execute runs statements on a connection of their own.
func execute(ctx context.Context, folder, statements string) error {
	conn, err := pgx.Connect(ctx, connString(folder))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statements)
	return err
}

// lockOrders holds the table as a migration would. Both times count from now.
func lockOrders(ctx context.Context, folder string, from, to time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(from):
	}
	return execute(ctx, folder, fmt.Sprintf("BEGIN; LOCK TABLE orders; SELECT pg_sleep(%f); COMMIT", (to-from).Seconds()))
}
