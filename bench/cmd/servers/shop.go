package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
)

const (
	// shopCommand is the first argument with which this program runs itself as the service.
	shopCommand = "serve-shop"
	poolSize    = 10
	reportWork  = 300 * time.Millisecond

	schema = `CREATE TABLE users (id int PRIMARY KEY, name text);
		INSERT INTO users SELECT id, 'user ' || id FROM generate_series(0, 999) id;
		CREATE TABLE orders (id serial PRIMARY KEY, item text)`
)

// startShop starts PostgreSQL, and the Go service before it.
func startShop(c *procgroup.Group, l launch) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := startPostgres(c, l.path, l.folder); err != nil {
		return err
	}
	_, err = c.Start(niceness, nil, io.Discard, self, shopCommand, l.address, l.folder, string(l.limiter))
	return err
}

// serveShop serves until it is killed.
func serveShop(address, folder string, limiter contender.Limiter) error {
	pool, err := openPool(context.Background(), folder)
	if err != nil {
		return err
	}
	answer := func(w http.ResponseWriter, r *http.Request, query string, args ...any) {
		var text string
		if err := pool.QueryRow(r.Context(), query, args...).Scan(&text); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintln(w, text)
	}
	router := chi.NewRouter()
	router.Get("/health", func(http.ResponseWriter, *http.Request) {})
	router.Get("/users/{id}", func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, "SELECT name FROM users WHERE id = $1::int % 1000", chi.URLParam(r, "id"))
	})
	router.Get("/reports", func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, "SELECT 'report' FROM pg_sleep($1)", reportWork.Seconds())
	})
	router.Post("/orders", func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, "INSERT INTO orders (item) VALUES ('book') RETURNING id::text")
	})
	if limiter == contender.None {
		return http.ListenAndServe(address, router)
	}
	l, err := adaptive.New()
	if err != nil {
		return err
	}
	return http.ListenAndServe(address, adaptivehttp.Handler(l, router))
}
