package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"
)

type member struct {
	name string
	mode fs.FileMode
	data []byte
}

// readManual returns what goes into an archive beside the program.
func readManual(root fs.FS) (manual []member, err error) {
	pages, err := fs.Glob(root, "*.md")
	if err != nil {
		return nil, err
	}
	for _, top := range append(pages, "deploy", "docs", "examples", "testdata/policies") {
		err := fs.WalkDir(root, top, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := fs.ReadFile(root, name)
			mode := fs.FileMode(0o644) // a checkout's own modes depend on its umask and system
			if path.Ext(name) == ".sh" {
				mode = 0o755
			}
			manual = append(manual, member{name, mode, data})
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return manual, nil
}

// pack returns an archive that unpacks into one folder. The same input gives the same bytes.
func pack(version, system, arch string, program []byte, manual []member) (name string, archive []byte, err error) {
	folder := strings.Join([]string{"adaptived", strings.Trim(version, "()"), system, arch}, "_")
	programName, extension, write := "adaptived", ".tar.gz", writeTarGzip
	if system == "windows" {
		programName, extension, write = "adaptived.exe", ".zip", writeZip
	}
	var buffer bytes.Buffer
	err = write(&buffer, folder, append([]member{{programName, 0o755, program}}, manual...))
	return folder + extension, buffer.Bytes(), err
}

// memberTime is arbitrary, but zip holds no time before 1980.
func memberTime() time.Time { return time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC) }

func writeTarGzip(w io.Writer, folder string, members []member) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, m := range members {
		header := &tar.Header{Name: path.Join(folder, m.name), Mode: int64(m.mode), Size: int64(len(m.data)), ModTime: memberTime()}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(m.data); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, folder string, members []member) error {
	archive := zip.NewWriter(w)
	for _, m := range members {
		header := &zip.FileHeader{Name: path.Join(folder, m.name), Method: zip.Deflate, Modified: memberTime()}
		header.SetMode(m.mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(m.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
